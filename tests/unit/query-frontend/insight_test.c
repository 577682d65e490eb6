#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include "common/base/hash.h"
#include "services/query-frontend/insight/growth.h"
#include "services/query-frontend/insight/origin.h"

#include <cmocka.h>

#define INSTANTS 720
#define DRAWS 2000

/* A stack is frames with ";" between them, and a frame is "name|file|binary|kind". */
static struct origin origin_of_stack(const char *stack)
{
    struct origin origin = ORIGIN_OF_NO_STACK;
    for (struct bytes rest = bytes_of(stack); rest.size;) {
        struct bytes frame = bytes_split(&rest, ';');
        struct clues clues;
        clues.name = bytes_split(&frame, '|');
        clues.file = bytes_split(&frame, '|');
        clues.binary = bytes_split(&frame, '|');
        clues.kind = frame;
        origin = origin_below(origin, origin_of(clues, BYTES("shop")));
    }
    return origin;
}

static void stacks_go_to_whose_code_they_end_in(void **state)
{
    static const struct {
        const char *stack;
        enum category category;
        const char *library;
    } cases[] = {
        {"runtime.main;main.main", CATEGORY_OWN},
        {"shop/api.(*Server).cart", CATEGORY_OWN},
        {"github.com/acme/shop/api.cart", CATEGORY_OWN},
        {"github.com/acme/mono/api.cart|/src/api/cart.go", CATEGORY_OWN},
        {"github.com/a/b/c.F|/go/pkg/mod/github.com/a/b@v1.2.0/c/f.go", CATEGORY_LIBRARY,
         "github.com/a/b"},
        {"google.golang.org/grpc/status.New", CATEGORY_LIBRARY, "google.golang.org/grpc"},
        {"net/http.(*conn).serve", CATEGORY_LIBRARY, "net/http"},
        {"slices.Sort[go.shape.[]github.com/a/b.T]", CATEGORY_LIBRARY, "slices"},
        {"crypto/sha256.block|sha256block_amd64.s", CATEGORY_LIBRARY, "crypto/sha256"},
        {"main.f;runtime.mallocgc", CATEGORY_RUNTIME},
        {"main.f;internal/runtime/syscall.Syscall6", CATEGORY_KERNEL},
        {"syscall.Syscall;runtime.entersyscall", CATEGORY_RUNTIME},

        {"net/shop/Cart.add", CATEGORY_OWN},
        {"com.example.Cart.add;java.util.HashMap.put", CATEGORY_LIBRARY, "java.util"},
        {"io/netty/channel/Channel.write", CATEGORY_LIBRARY, "io/netty"},
        {"org/apache/kafka/clients/Client.poll_[j]", CATEGORY_LIBRARY, "org/apache/kafka"},
        {"java/util/zip/Deflater.deflate;longest_match", CATEGORY_LIBRARY, "java/util"},
        {"start_thread;thread_native_entry;G1Task::work", CATEGORY_RUNTIME},
        {"libjvm.so.G1Task::work", CATEGORY_RUNTIME},
        {"com/example/A.b;vtable stub", CATEGORY_RUNTIME},
        {"System!Buffer.Memmove;!.Concat", CATEGORY_LIBRARY, "System"},

        {"run|/usr/lib/python3.11/threading.py;work|/app/main.py", CATEGORY_OWN},
        {"dumps|/usr/lib/python3.11/json/__init__.py", CATEGORY_LIBRARY, "json"},
        {"get|/usr/lib/python3/dist-packages/six.py", CATEGORY_LIBRARY, "six"},
        {"flask/app.py:12 - wsgi_app", CATEGORY_LIBRARY, "flask"},
        {"_check (typing.py:164)", CATEGORY_LIBRARY, "typing"},
        {"./index.js:search:31;:parse:0", CATEGORY_OWN},
        {"./node_modules/a/node_modules/@b/c/x.js:f:1", CATEGORY_LIBRARY, "@b/c"},
        {"node:internal/timers:listOnTimeout:5", CATEGORY_LIBRARY, "node"},
        {":(garbage collector):0", CATEGORY_RUNTIME},
        {"call|gems/rack-2.2.8/lib/rack.rb;new [c function]", CATEGORY_LIBRARY, "rack"},

        {"__libc_start_main;main;work", CATEGORY_OWN},
        {"main;malloc", CATEGORY_LIBRARY, "libc"},
        {"std::rt::lang_start;app::main", CATEGORY_OWN},
        {"main||app;std::vector<int>::push_back(int)||app", CATEGORY_LIBRARY, "std"},
        {"main||app;deflate||/usr/lib/libz.so.1", CATEGORY_LIBRARY, "libz"},
        {"libssl.so.3+0x9a1b0", CATEGORY_LIBRARY, "libssl"},
        {"libc.so.6+0x10;app+0x20", CATEGORY_OWN},
        {"main;write;entry_SYSCALL_64;memcpy", CATEGORY_KERNEL},
        {"main;try_charge||vmlinux|kernel", CATEGORY_KERNEL},
        {"main;tcp_send_[k]", CATEGORY_KERNEL},
        {"[unknown]", CATEGORY_UNKNOWN},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct origin got = origin_of_stack(cases[i].stack);
        if (got.category != cases[i].category ||
            !bytes_equal(got.library, bytes_of(cases[i].library)))
            fail_msg("%s: %d, \"%.*s\"", cases[i].stack, got.category, BYTES_ARG(got.library));
    }
}

static double draw(uint64_t seed, uint64_t index)
{
    return (double)(hash_u64(index, seed) >> 11) / 0x1p53;
}

/* What a site holds at `t`, from 0 to 1. `u` is fixed for the life, and `v` is for the instant. */
typedef double (*shape)(double t, double u, double v);

/* In how many lives of a thousand it is taken for a leak. */
static int found_per_mille(shape held)
{
    int found = 0;
    for (uint64_t seed = 0; seed < DRAWS; seed++) {
        size_t available = INSTANTS - seed % 500, chosen[GROWTH_MOST_READINGS];
        int64_t times[GROWTH_MOST_READINGS], values[GROWTH_MOST_READINGS];
        struct readings readings = {times, values, growth_choose(available, chosen)};
        for (size_t i = 0; i < readings.count; i++) {
            times[i] = (int64_t)chosen[i];
            values[i] = (int64_t)(1e9 * held((double)chosen[i] / (double)available, draw(seed, 0),
                                             draw(seed, i + 1)));
        }
        found += growth_is_steady(readings, 1 << 20, &(double){0});
    }
    return (found * 1000 + DRAWS - 1) / DRAWS;
}

#define SHAPE(name, expression)                      \
    static double name(double t, double u, double v) \
    {                                                \
        return expression;                           \
    }

SHAPE(line, 10 * u + t)
SHAPE(noisy_line, t + 0.1 * v)
SHAPE(line_after_warming, fmin(t * 10, 1) * 5 + t)
SHAPE(late_line, fmax(t - 0.4 * u, 0))
SHAPE(line_by_day, t + 0.06 * sin(2 * M_PI * (t + u)))
SHAPE(line_under_teeth, t + 0.2 * fmod(t * (20 + 100 * u), 1))

SHAPE(noise, v)
SHAPE(teeth, fmod(t *(1.5 + 60 * u) + 1000 * u, 1))
SHAPE(full_cache, fmin(t, 0.05 + 0.7 * u))
SHAPE(noisy_full_cache, fmin(t / (0.05 + 0.45 * u), 1) + 0.05 * v)
SHAPE(filling_cache, 1 - exp(-t * (4 + 20 * u)))
SHAPE(one_step, (t > u) + 0.05 * v)
SHAPE(day, 1 + sin(2 * M_PI * (t + u)))
SHAPE(trifle, t / 2000)

static void steady_growth_is_found(void **state)
{
    const shape shapes[] = {line,      noisy_line,  line_after_warming,
                            late_line, line_by_day, line_under_teeth};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        int found = found_per_mille(shapes[i]);
        print_message("leak %zu: %d of 1000\n", i, found);
        assert_in_range(found, 900, 1000);
    }
}

static void other_shapes_are_no_leak(void **state)
{
    const shape shapes[] = {noise,         teeth,    full_cache, noisy_full_cache,
                            filling_cache, one_step, day,        trifle};
    int most = 0;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        int found = found_per_mille(shapes[i]);
        print_message("no leak %zu: %d of 1000\n", i, found);
        most = MAX(most, found);
    }
    assert_in_range(most, 0, 10);
}

static void instants_are_distinct_and_end_with_the_last(void **state)
{
    for (size_t available = GROWTH_LEAST_READINGS; available <= INSTANTS; available++) {
        size_t chosen[GROWTH_MOST_READINGS], count = growth_choose(available, chosen);
        for (size_t i = 1; i < count; i++)
            assert_true(chosen[i - 1] < chosen[i]);
        assert_int_equal(chosen[count - 1], available - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_go_to_whose_code_they_end_in),
        cmocka_unit_test(steady_growth_is_found),
        cmocka_unit_test(other_shapes_are_no_leak),
        cmocka_unit_test(instants_are_distinct_and_end_with_the_last),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

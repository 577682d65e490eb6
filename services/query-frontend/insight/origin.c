#include "services/query-frontend/insight/origin.h"

#include "common/profile/package.h"

/* Each list is of words with a space between them. */

static const char kernel_entries[] =
    "[kernel] entry_SYSCALL entry_SYSENTER do_syscall_ system_call_fastpath __x64_sys_ "
    "__arm64_sys_ asm_exc_ asm_sysvec_ asm_common_interrupt el0t_64_ el1h_64_ ret_from_fork "
    "secondary_startup_64";

/* Go's profiler sees no kernel frames, and gives a system call's time to these. */
static const char go_system_calls[] =
    "syscall.Syscall syscall.RawSyscall syscall.rawSyscall syscall.rawVforkSyscall "
    "runtime/internal/syscall. internal/runtime/syscall golang.org/x/sys/unix.Syscall "
    "golang.org/x/sys/unix.RawSyscall";
static const char go_system_stubs[] = "runtime.futex runtime.epollwait runtime.usleep "
                                      "runtime.osyield runtime.madvise runtime.tgkill "
                                      "runtime.sysMmap runtime.sysMunmap runtime.write1";

static const char runtime_beginnings[] =
    "runtime. runtime/internal/ internal/runtime/ gcWriteBarrier aeshashbody memeqbody cmpbody "
    "thread_native_entry GangWorker:: WorkerThread:: GCTaskThread:: ConcurrentGCThread:: "
    "VMThread:: CompileBroker:: JavaThread:: OptoRuntime:: SharedRuntime:: Runtime1:: "
    "InterpreterRuntime:: JVM_ no_Java_frame GC_active v8:: Builtins_ _PyEval_ _PyGC_ gc_collect";
static const char runtime_words[] = "(garbage collector)|(program)|(idle)|vtable stub|itable stub";
static const char runtime_binaries[] =
    "libjvm. libpython libruby libcoreclr. libclrjit. libnode. libv8 python2 python3 beam.smp";
static const char runtime_programs[] = "java node python ruby php perl dotnet";

static const char go_standard[] =
    "archive bufio bytes cmp compress container context crypto database debug embed encoding "
    "errors expvar flag fmt go hash html image index internal io iter log maps math mime net os "
    "path reflect regexp runtime slices sort strconv strings sync syscall text time unicode unique "
    "vendor weak";
/* A module there is named by three elements, and elsewhere by two. */
static const char go_forges[] = "github.com gitlab.com bitbucket.org golang.org codeberg.org";

/* For Java and .NET. A `*` takes one more element into the library's name. */
static const char managed_standard[] = "java.* javax.* jdk sun com.sun System";
static const char managed_libraries[] =
    "org.apache.* org.eclipse.* com.google.* org.springframework org.hibernate org.slf4j org.jboss "
    "org.postgresql org.mozilla org.xerial org.bouncycastle org.yaml org.json org.jetbrains "
    "org.glassfish org.mongodb com.mongodb com.mysql com.zaxxer com.fasterxml com.amazonaws "
    "software.amazon com.datastax com.github.* io.netty io.grpc io.vertx io.micrometer "
    "io.opentelemetry io.prometheus io.pyroscope io.quarkus io.micronaut io.undertow io.lettuce "
    "io.reactivex ch.qos redis.clients net.bytebuddy one.profiler jakarta reactor okhttp3 okio "
    "kotlin kotlinx scala clojure groovy akka Microsoft.* Newtonsoft Npgsql Serilog Grpc "
    "StackExchange";

/* For C++ and Rust. */
static const char scoped_standard[] = "std core alloc hashbrown __gnu_cxx __cxxabiv1";
static const char scoped_libraries[] =
    "boost absl google grpc grpc_core folly fmt Eigen rocksdb tcmalloc node tokio hyper h2 http "
    "serde serde_json futures futures_util mio rayon rayon_core regex regex_automata axum warp "
    "actix_web tonic prost rustls tracing backtrace pprof pyroscope";

static const char libc_beginnings[] =
    "__libc_ __GI_ _int_malloc _int_free __mem __str pthread_ __pthread_ __lll_ _IO_ __vdso_";
static const char libc_functions[] =
    "malloc calloc realloc free cfree memcpy memmove memset memcmp strlen strcmp start_thread "
    "clone clone3 __clone __clone3";

/* For paths that a profiler has cut to the module. */
static const char python_standard[] =
    "abc argparse asyncio base64 codecs collections concurrent contextlib copy csv dataclasses "
    "datetime decimal email encodings enum functools gzip hashlib heapq http importlib inspect "
    "json logging multiprocessing os pathlib pickle posixpath queue random re runpy selectors "
    "socket socketserver sqlite3 sre_compile sre_parse ssl subprocess threading traceback typing "
    "urllib uuid weakref xml";
static const char python_libraries[] =
    "aiohttp anyio boto3 botocore celery click django fastapi flask gevent google grpc gunicorn "
    "httpx jinja2 numpy opentelemetry pandas psycopg psycopg2 pydantic pyroscope redis requests "
    "rich scipy sklearn sqlalchemy starlette torch tornado urllib3 uvicorn werkzeug yaml";

static bool any_word(const char *words, char separator, struct bytes text,
                     bool (*fits)(struct bytes text, struct bytes word))
{
    for (struct bytes rest = bytes_of(words); rest.size;)
        if (fits(text, bytes_split(&rest, separator)))
            return true;
    return false;
}

static bool is_one_of(const char *words, struct bytes text)
{
    return any_word(words, ' ', text, bytes_equal);
}

static bool begins_with_one_of(const char *words, struct bytes text)
{
    return any_word(words, ' ', text, bytes_has_prefix);
}

static bool holds(struct bytes text, struct bytes word)
{
    return bytes_find(text, word) != SIZE_MAX;
}

static struct bytes before(struct bytes text, const char *mark)
{
    return bytes_slice(text, 0, bytes_find(text, bytes_of(mark)));
}

/* Empty without the mark. */
static struct bytes after_last(struct bytes text, const char *mark)
{
    struct bytes found = {0};
    for (size_t at; (at = bytes_find(text, bytes_of(mark))) != SIZE_MAX;)
        text = found = bytes_slice(text, at + strlen(mark), text.size);
    return found;
}

static struct bytes first_elements(struct bytes path, int count)
{
    struct bytes rest = path, last = {path.data};
    while (count-- && rest.size)
        last = bytes_split(&rest, '/');
    return bytes_slice(path, 0, path.size ? (size_t)(last.data - path.data) + last.size : 0);
}

/* "rack" of "rack-2.2.8". */
static struct bytes without_version(struct bytes folder)
{
    for (size_t i = 1; i + 1 < folder.size; i++)
        if (folder.data[i] == '-' && folder.data[i + 1] >= '0' && folder.data[i + 1] <= '9')
            return bytes_slice(folder, 0, i);
    return folder;
}

static const struct origin own_code = {CATEGORY_OWN};
static const struct origin runtime = {CATEGORY_RUNTIME, .reach = REACH_GUESSES};

static struct origin library(struct bytes name)
{
    return (struct origin){CATEGORY_LIBRARY, name};
}

static struct origin standard(struct bytes name)
{
    return (struct origin){CATEGORY_LIBRARY, name, .is_standard = true};
}

/* Go and Java name all their own frames, so a bare name below one is its native helper. */
static struct origin with_helpers(struct origin origin)
{
    origin.reach = REACH_GUESSES;
    return origin;
}

/* Many profilers put the file or the binary into the name. */
static struct clues unpack(struct clues c)
{
    struct bytes file = {0}, name = c.name;
    struct bytes shared = path_base(before(name, ".so"));
    if (any_word("_[j] _[i]", ' ', name, bytes_has_suffix)) {
        c.name.size -= strlen("_[j]");
    } else if (holds(name, BYTES("+0x"))) { /* libc.so.6+0x9a1b0 */
        c = (struct clues){.binary = before(name, "+0x"), c.kind};
    } else if (holds(name, BYTES(".so")) && holds(shared, BYTES("lib")) &&
               (bytes_has_suffix(name, BYTES(".so")) || holds(name, BYTES(".so.")))) {
        c.binary = (struct bytes){shared.data, shared.size + strlen(".so")};
    } else if (holds(before(name, " - "), BYTES(":")) && holds(name, BYTES(" - "))) {
        file = before(name, ":"); /* app.py:12 - handle */
        c.name = bytes_slice(name, before(name, " - ").size + strlen(" - "), name.size);
    } else if (bytes_has_suffix(name, BYTES(")")) && holds(name, BYTES(" ("))) {
        file = before(before(after_last(name, " ("), ":"), ")"); /* handle (app.py:12) */
    } else if (bytes_has_prefix(name, BYTES("node:"))) {
        file = bytes_has_prefix(name, BYTES("node::")) ? file : name;
    } else if (any_word(".js: .ts: .mjs: .cjs:", ' ', name, holds)) {
        file = before(bytes_has_prefix(name, BYTES("file:")) ? after_last(name, "file:") : name,
                      ":"); /* app.js:handle:12 */
    }
    c.file = c.file.size ? c.file : file;
    c.binary = path_base(c.binary);
    return c;
}

static struct origin of_system(struct clues c)
{
    if (bytes_equal(c.kind, BYTES("kernel")) || bytes_has_suffix(c.name, BYTES("_[k]")) ||
        begins_with_one_of("vmlinux [kernel", c.binary) ||
        begins_with_one_of(kernel_entries, c.name))
        return (struct origin){CATEGORY_KERNEL, .reach = REACH_ALL};
    if (begins_with_one_of(go_system_calls, c.name) || is_one_of(go_system_stubs, c.name))
        return (struct origin){CATEGORY_KERNEL};
    if (begins_with_one_of(runtime_beginnings, c.name) ||
        any_word(runtime_words, '|', c.name, holds))
        return runtime;
    return (struct origin){0};
}

static struct origin of_python(struct bytes file)
{
    struct bytes installed = after_last(file, "-packages/");
    struct bytes bundled = after_last(file, "/lib/python");
    bytes_split(&bundled, '/');
    struct bytes path = installed.size ? installed : bundled.size ? bundled : file;
    struct bytes module = before(first_elements(path, 1), ".py");
    if (installed.size || is_one_of(python_libraries, module))
        return library(module);
    return bundled.size || is_one_of(python_standard, module) ? standard(module) : own_code;
}

static struct origin of_file(struct bytes file)
{
    struct bytes rest;
    if (bytes_has_suffix(file, BYTES(".py")))
        return of_python(file);
    if (bytes_has_prefix(file, BYTES("<frozen ")))
        return standard(before(before(after_last(file, "<frozen "), "."), ">"));
    if ((rest = after_last(file, "node_modules/")).size)
        return library(first_elements(rest, rest.data[0] == '@' ? 2 : 1));
    if (bytes_has_prefix(file, BYTES("node:")))
        return standard(BYTES("node"));
    if (bytes_has_suffix(file, BYTES(".rb")) && (rest = after_last(file, "gems/")).size)
        return library(without_version(first_elements(rest, 1)));
    if (holds(file, BYTES("/lib/ruby/")) || bytes_has_prefix(file, BYTES("<internal:")))
        return standard(BYTES("ruby"));
    if ((rest = after_last(file, "cargo/registry/src/")).size && bytes_split(&rest, '/').size)
        return library(without_version(first_elements(rest, 1)));
    if (bytes_has_prefix(file, BYTES("/rustc/")))
        return standard(BYTES("std"));
    if (bytes_has_suffix(file, BYTES(".php")) && (rest = after_last(file, "vendor/")).size)
        return library(first_elements(rest, 2));
    bool is_script = any_word(".js .ts .mjs .cjs .rb .php", ' ', file, bytes_has_suffix);
    return is_script ? own_code : (struct origin){0};
}

static bool is_divider(uint8_t byte)
{
    return byte == '.' || byte == '/' || byte == '!';
}

/* The beginning of `name` that one of the packages stands for, or nothing. */
static struct bytes managed_package(const char *packages, struct bytes name)
{
    for (struct bytes rest = bytes_of(packages); rest.size;) {
        struct bytes word = bytes_split(&rest, ' ');
        size_t i = 0;
        while (i < word.size && i < name.size &&
               (word.data[i] == '.' ? is_divider(name.data[i]) : word.data[i] == name.data[i]))
            i++;
        bool is_open = i + 1 == word.size && word.data[i] == '*';
        while (is_open && i < name.size && !is_divider(name.data[i]))
            i++;
        if ((is_open || i == word.size) && i < name.size && is_divider(name.data[i]))
            return bytes_slice(name, 0, i);
    }
    return (struct bytes){0};
}

static struct origin of_go_module(struct clues c, struct bytes package, struct bytes service)
{
    struct bytes module =
        first_elements(package, is_one_of(go_forges, first_elements(package, 1)) ? 3 : 2);
    bool is_own = c.file.size ? !any_word("@v vendor/ external/", ' ', c.file, holds)
                              : bytes_equal(path_base(module), service);
    return is_own ? own_code : library(module);
}

/* For a name such as "net/http.Serve" or "java/util/Map.get". */
static struct origin of_package(struct clues c, struct bytes package, struct bytes service)
{
    struct bytes known;
    if ((known = managed_package(managed_standard, c.name)).size)
        return standard(known);
    if ((known = managed_package(managed_libraries, c.name)).size)
        return library(known);
    /* Java's "net/shop/Cart.add" is not in Go's "net". */
    bool is_go = c.name.size > package.size && c.name.data[package.size] == '.';
    struct bytes top = first_elements(package, 1);
    if (is_go && is_one_of(go_standard, top))
        return standard(package);
    return is_go && top.size < package.size && holds(top, BYTES("."))
               ? of_go_module(c, package, service)
               : own_code;
}

static struct origin of_binary(struct bytes binary)
{
    if (begins_with_one_of(runtime_binaries, binary) || is_one_of(runtime_programs, binary))
        return runtime;
    if (begins_with_one_of("libc.so libc- libm.so libpthread libstdc++ ld- [vdso] linux-vdso",
                           binary))
        return standard(bytes_has_prefix(binary, BYTES("libstdc++")) ? BYTES("std")
                                                                     : BYTES("libc"));
    return holds(binary, BYTES(".so")) ? library(without_version(before(binary, ".so")))
                                       : (struct origin){0};
}

static bool says_nothing(struct clues c)
{
    return !c.name.size || begins_with_one_of("[ : ! 0x (unknown)", c.name) ||
           any_word("[c function]|[]", '|', c.name, bytes_has_suffix) ||
           (bytes_has_suffix(c.file, BYTES(".s")) && !holds(c.name, BYTES(".")));
}

/* "inflate.part.0" and "flush.cold" are pieces of C functions, and in no package. */
static bool is_in_package(struct bytes name, struct bytes package)
{
    return package.size && !any_word(".part. .isra. .constprop. .cold .llvm.", ' ', name, holds);
}

struct origin origin_of(struct clues clues, struct bytes service)
{
    struct clues c = unpack(clues);
    struct origin found;
    if ((found = of_system(c)).category || (found = of_file(c.file)).category)
        return found;
    struct bytes package = name_package(c.name);
    bool is_scoped = holds(c.name, BYTES("::"));
    if (!bytes_has_suffix(c.file, BYTES(".go")) && (found = of_binary(c.binary)).category)
        return found;
    if (says_nothing(c))
        return !c.name.size && c.binary.size ? own_code : (struct origin){0};
    if (is_scoped && is_one_of(scoped_standard, package))
        return standard(package);
    if (is_scoped && is_one_of(scoped_libraries, package))
        return library(package);
    if (!is_scoped && is_in_package(c.name, package))
        return with_helpers(of_package(c, package, service));
    if (begins_with_one_of(libc_beginnings, c.name) || is_one_of(libc_functions, c.name))
        return standard(BYTES("libc"));
    return (struct origin){CATEGORY_OWN, .is_guess = !c.binary.size};
}

struct origin origin_below(struct origin caller, struct origin own)
{
    bool inherits = !own.category || caller.reach == REACH_ALL ||
                    (own.is_guess && caller.reach == REACH_GUESSES);
    return inherits ? caller : own;
}

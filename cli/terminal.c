#include "cli/terminal.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

#include "common/base/clock.h"
#include "common/base/utf8.h"
#include "common/base/wait.h"

#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_TICK_NS (100 * NS_PER_MS)

/* Delete, the second set of controls, and the marks that break a line or reorder it. */
static bool is_wide_control(uint32_t code)
{
    return (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void terminal_put_text(struct buffer *out, struct bytes text)
{
    while (text.size) {
        size_t valid_size = bytes_utf8_prefix(text);
        for (struct bytes valid = bytes_slice(text, 0, valid_size); valid.size;) {
            uint32_t code = utf8_take(&valid);
            if (code < ' ')
                buffer_printf(out, "\\x%02x", code);
            else if (is_wide_control(code))
                buffer_printf(out, "\\u%04x", code);
            else
                utf8_append(out, code);
        }
        if (valid_size < text.size)
            buffer_printf(out, "\\x%02x", text.data[valid_size]);
        text = bytes_slice(text, valid_size + 1, text.size);
    }
}

size_t terminal_width(struct bytes text)
{
    /* Output is UTF-8 whatever the user's locale, so its widths are looked up in this one. */
    static locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    size_t width = 0;
    while (text.size) {
        int columns = wcwidth((wchar_t)utf8_take(&text));
        width += columns < 0 ? 1 : (size_t)columns;
    }
    uselocale(before);
    return width;
}

static bool is_capable_terminal(int descriptor)
{
    const char *kind = getenv("TERM");
    return isatty(descriptor) && !(kind && strcmp(kind, "dumb") == 0);
}

bool terminal_wants_color(const char *choice)
{
    if (strcmp(choice, "auto") != 0)
        return strcmp(choice, "always") == 0;
    const char *refusal = getenv("NO_COLOR");
    return !(refusal && *refusal) && is_capable_terminal(STDOUT_FILENO);
}

void terminal_put_styled(struct buffer *out, bool color, enum style style, struct bytes text)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",  [STYLE_DIM] = "2",   [STYLE_HOT] = "1;31",
        [STYLE_WARM] = "33", [STYLE_GREW] = "31", [STYLE_SHRANK] = "36",
    };
    color = color && style != STYLE_PLAIN && text.size;
    if (color)
        buffer_printf(out, "\033[%sm", codes[style]);
    buffer_append(out, text);
    buffer_text(out, color ? "\033[0m" : "");
}

static void *show_progress(void *data)
{
    struct progress *progress = data;
    int64_t began_ns = clock_monotonic_ns();
    unsigned ticks = 0;
    pthread_mutex_lock(&progress->lock);
    while (progress->running) {
        int64_t due_ns = clock_monotonic_ns() + (ticks ? PROGRESS_TICK_NS : PROGRESS_DELAY_NS);
        if (!wait_on(&progress->ended, &progress->lock, due_ns))
            fprintf(stderr, "\r%c %s, %.1f s\033[K", "|/-\\"[ticks++ % 4], progress -> what,
                    (double)(clock_monotonic_ns() - began_ns) / NS_PER_SECOND);
    }
    pthread_mutex_unlock(&progress->lock);
    if (ticks)
        fputs("\r\033[K", stderr);
    return NULL;
}

void progress_begin(struct progress *progress, const char *what)
{
    *progress = (struct progress){what, .lock = PTHREAD_MUTEX_INITIALIZER,
                                  .ended = PTHREAD_COND_INITIALIZER, .running = true};
    if (!is_capable_terminal(STDERR_FILENO) ||
        pthread_create(&progress->thread, NULL, show_progress, progress) != 0)
        progress->running = false;
}

void progress_end(struct progress *progress)
{
    if (!progress->running)
        return;
    pthread_mutex_lock(&progress->lock);
    progress->running = false;
    pthread_cond_signal(&progress->ended);
    pthread_mutex_unlock(&progress->lock);
    pthread_join(progress->thread, NULL);
}

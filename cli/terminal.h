/* terminal.h: writing for a person at a terminal. Names come from profiles, and so from anybody. */
#pragma once

#include <pthread.h>

#include "common/base/buffer.h"

/* Appends `text` with all that a terminal would obey, or could not show, as \x1b or \u202e.
 * JSON stays JSON, and means the same. */
void terminal_put_text(struct buffer *out, struct bytes text);

/* How many columns text from terminal_put_text() takes. */
size_t terminal_width(struct bytes text);

/* For a --color of "always", "never" or "auto", which honours NO_COLOR and TERM=dumb. */
bool terminal_wants_color(const char *choice);

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_HOT,  /* A large share. */
    STYLE_WARM, /* A notable one. */
    STYLE_GREW, /* These two differ for colour-blind readers too. */
    STYLE_SHRANK,
};

/* Appends text that is already safe, in a style if `color` is set. */
void terminal_put_styled(struct buffer *out, bool color, enum style style, struct bytes text);

/* A line on standard error that counts the seconds, once work has taken long and if that is a
 * terminal. It is erased at the end. It must not move in between. */
struct progress {
    const char *what;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t ended;
    bool running;
};

void progress_begin(struct progress *progress, const char *what);
void progress_end(struct progress *progress);

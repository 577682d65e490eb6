/* frame.h: what an address is called.
 *
 * Code that was inlined has several frames. They are listed innermost first, as pprof lists the
 * lines of a location: the last is the function that holds the address. To name a return address,
 * subtract 1 first. */
#pragma once

#include "common/base/bytes.h"

/* A longer chain keeps its innermost frames and the last one. */
#define FRAME_MAX_DEPTH 64
/* A longer name or path is cut. */
#define FRAME_MAX_NAME_BYTES 4096

/* Texts are valid UTF-8 without NULs. */
struct named_frame {
    struct bytes function;    /* Demangled. Never empty. */
    struct bytes system_name; /* As the linker knows it. Empty if that is the same. */
    struct bytes file;        /* Empty if unknown. */
    uint32_t line;            /* 0 if unknown. */
    uint32_t start_line;      /* Where the function is declared. 0 if unknown. */
};

struct named_frames {
    size_t count; /* 0 if the address has no name. */
    struct named_frame items[FRAME_MAX_DEPTH];
};

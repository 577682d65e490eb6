/* origin.h: whose code a frame is, as far as its name, file and binary tell. docs/cost.md has the
 * rules. Pure. */
#pragma once

#include "common/base/bytes.h"

/* As the API numbers them. */
enum category {
    CATEGORY_NONE,
    CATEGORY_OWN,
    CATEGORY_LIBRARY,
    CATEGORY_RUNTIME,
    CATEGORY_KERNEL,
    CATEGORY_UNKNOWN,
    CATEGORIES
};

/* All but the name may be empty. */
struct clues {
    struct bytes name; /* As displayed. */
    struct bytes file;
    struct bytes binary;
    struct bytes kind;
};

/* Which of the frames below it a frame passes its origin on to. */
enum reach {
    REACH_NAMELESS, /* Those of CATEGORY_NONE. */
    REACH_GUESSES,  /* Those too that are own code only for want of a clue. */
    REACH_ALL,
};

struct origin {
    enum category category;
    struct bytes library; /* Of CATEGORY_LIBRARY. A part of a clue, or static. */
    bool is_standard;     /* That library comes with the language. */
    bool is_guess;
    enum reach reach;
};

/* Of a frame by itself. A Go module that is named like `service` is own code. */
struct origin origin_of(struct clues clues, struct bytes service);

/* Of a frame below `caller`, which has passed through here too. Never CATEGORY_NONE. */
struct origin origin_below(struct origin caller, struct origin own);

/* What the root of a stack is below. */
#define ORIGIN_OF_NO_STACK ((struct origin){CATEGORY_UNKNOWN})

/* near.h: what a person may have meant by a word that matched nothing. */
#pragma once

#include "services/query-frontend/engine/engine.h"

#define NEAR_MOST 5

struct near {
    struct bytes items[NEAR_MOST];
    size_t count;
};

/* The candidates that the word is a slip for, a part of, or a longer form of, best first and in
 * either case. Ties keep their order. */
struct near near_find(struct bytes word, struct text_list candidates);

/* The same; but if none is near, the first few, to show what there is. */
struct near near_or_first(struct bytes word, struct text_list candidates);

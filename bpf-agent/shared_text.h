/* shared_text.h: strings that a process shares with those it forks, counted by reference and paid
 * for from a budget. One thread uses them. */
#pragma once

#include "common/base/budget.h"
#include "common/base/bytes.h"

/* Gives "" when memory is short. Every call takes "" as one of its own. */
const char *shared_text_new(struct budget *budget, struct bytes text);
const char *shared_text_hold(const char *text);
void shared_text_drop(struct budget *budget, const char *text);

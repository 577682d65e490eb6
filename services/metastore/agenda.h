/* agenda.h: finds the next compaction job in the index. It remembers when each tenant's day will
 * next be due, so that only days that have changed are planned again. One thread at a time.
 * It takes the state's lock itself, for one day at a time. */
#pragma once

#include "services/metastore/plan.h"
#include "services/metastore/state.h"

struct agenda;

bool agenda_new(struct state *state, struct agenda **out, struct err *err) MUST_USE;
void agenda_free(struct agenda *self);

/* Segments and blocks take turns. The plan has no sources if nothing is due. */
bool agenda_next(struct agenda *self, struct arena *arena, struct plan_context context,
                 struct plan *out, struct err *err) MUST_USE;

/* How many days have work left for context.settling. With `exact`, each of them is planned;
 * without, days that may turn out to need nothing are counted too. */
bool agenda_unsettled_days(struct agenda *self, struct arena *arena, struct plan_context context,
                           bool exact, uint64_t *count, struct err *err) MUST_USE;

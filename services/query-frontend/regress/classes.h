/* classes.h: cuts a model into classes, and finds what is steady in each. See model.h.
 * These return false when the arena refuses, and leave nothing in it. */
#pragma once

#include "services/query-frontend/regress/model.h"

/* A class begins where traffic can: below a dispatcher, or else below the trunk of the tree. It
 * must have several parts, or more traffic could not be told from a slower function. */
bool classes_find(struct model *model, struct arena *arena) MUST_USE;

/* Explains the head by the base with as few changes as will do, and takes the rest as steady.
 * `noise` is, by name, how far a self may be off by chance, beyond sampling and relative to itself.
 * Where two explanations are as good, the one with a scale nearer `likely_scale` wins. */
bool classes_find_steady(struct model *model, struct arena *arena, const double *noise,
                         double likely_scale) MUST_USE;

/* diff.h: the two sides of a comparison. The handler of Diff is here too. */
#pragma once

#include "services/query-frontend/v1/source.h"

struct diff_side {
    struct source source;
    struct tree tree; /* Whole. */
    Api__Summary *summary;
};

/* Fails with ERR_INVALID if they do not measure in the same unit. */
bool diff_open(struct api_call *call, const Api__Selection *base_selection,
               const Api__Selection *head_selection, struct source *base, struct source *head,
               struct err *err) MUST_USE;

/* Opens both, and reads them. */
bool diff_read(struct api_call *call, const Api__Selection *base_selection,
               const Api__Selection *head_selection, const Api__View *view, struct diff_side *base,
               struct diff_side *head, struct err *err) MUST_USE;

/* What each side's values are multiplied by. Fails with ERR_INVALID if one has no rate to give, or
 * its requests cannot be counted. */
bool diff_scales(struct diff_side *base, struct diff_side *head, Api__Normalization normalization,
                 const Api__Requests *requests, double *base_scale, double *head_scale,
                 struct err *err) MUST_USE;

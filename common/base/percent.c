#include "common/base/percent.h"

#include <stdlib.h>

#include "common/base/bytes.h"

bool percent_parse(const char *text, double *share, struct err *err)
{
    char *end;
    *share = strtod(text, &end) / 100;
    bool is_decimal = end == text + strspn(text, "0123456789.");
    /* A bare 0.02 is as likely to mean 2%. */
    bool is_clear = strcmp(end, "%") == 0 || (!*end && *share >= 0.01);
    return (is_decimal && is_clear && *share > 0 && *share <= 100) ||
           err_set(err, ERR_INVALID, "\"%.*s\" is not a percentage above 0, such as 2%% or 0.5%%",
                   BYTES_ARG(bytes_of(text)));
}

#include "common/profile/event.h"

#include <endian.h>
#include <inttypes.h>
#include <stdio.h>

char *profile_id_format(struct profile_id id, char out[PROFILE_ID_TEXT_BYTES])
{
    uint64_t time = (uint64_t)id.time_ns;
    snprintf(out, PROFILE_ID_TEXT_BYTES,
             "%08" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%04" PRIx64 "-%012" PRIx64, time >> 32,
             time >> 16 & 0xffff, time & 0xffff, id.identity >> 48, id.identity & 0xffffffffffff);
    return out;
}

bool profile_id_parse(struct bytes text, struct profile_id *out)
{
    uint8_t digits[32];
    if (text.size == PROFILE_ID_TEXT_BYTES - 1) {
        for (size_t i = 0, count = 0; i < text.size; i++) {
            if (i != 8 && i != 13 && i != 18 && i != 23)
                digits[count++] = text.data[i];
            else if (text.data[i] != '-')
                return false;
        }
        text = (struct bytes){digits, sizeof digits};
    }
    uint64_t halves[2];
    if (!bytes_from_hex(text, (uint8_t *)halves, sizeof halves))
        return false;
    *out = (struct profile_id){(int64_t)be64toh(halves[0]), be64toh(halves[1])};
    return true;
}

int profile_id_compare(const void *a, const void *b)
{
    const struct profile_id *x = a, *y = b;
    return x->time_ns != y->time_ns ? COMPARE(x->time_ns, y->time_ns)
                                    : COMPARE(x->identity, y->identity);
}

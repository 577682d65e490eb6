#include "common/formats/decimal.h"

#define PLACES 18
#define MAX_EXPONENT 100000

static size_t count_digits(struct bytes text)
{
    size_t count = 0;
    while (count < text.size && text.data[count] >= '0' && text.data[count] <= '9')
        count++;
    return count;
}

static struct bytes take_digits(struct bytes *rest)
{
    struct bytes digits = bytes_slice(*rest, 0, count_digits(*rest));
    *rest = bytes_slice(*rest, digits.size, rest->size);
    return digits;
}

static bool take_byte(struct bytes *rest, char byte)
{
    bool found = rest->size && rest->data[0] == (uint8_t)byte;
    *rest = bytes_slice(*rest, found, rest->size);
    return found;
}

bool decimal_parse(struct bytes text, decimal *out)
{
    bool negative = take_byte(&text, '-');
    if (!negative)
        take_byte(&text, '+');
    struct bytes whole = take_digits(&text);
    struct bytes fraction = take_byte(&text, '.') ? take_digits(&text) : (struct bytes){0};
    int64_t exponent = 0;
    if (take_byte(&text, 'e') || take_byte(&text, 'E')) {
        if (!bytes_to_i64(text, &exponent) || exponent > MAX_EXPONENT || exponent < -MAX_EXPONENT)
            return false;
    } else if (text.size) {
        return false;
    }
    size_t written = whole.size + fraction.size;
    if (!written)
        return false;

    /* The digits down to the last place that is kept, padded with zeros. */
    const decimal too_large = DECIMAL_ONE * DECIMAL_ONE;
    int64_t wanted = (int64_t)whole.size + exponent + PLACES;
    decimal value = 0;
    for (size_t i = 0; (int64_t)i < wanted && (value || i < written); i++) {
        uint8_t digit = i < whole.size ? whole.data[i]
                        : i < written  ? fraction.data[i - whole.size]
                                       : '0';
        if (value >= too_large)
            return false;
        value = value * 10 + (digit - '0');
    }
    *out = negative ? -value : value;
    return true;
}

bool decimal_to_whole(struct bytes text, int64_t *out)
{
    decimal value;
    if (!decimal_parse(text, &value) || value % DECIMAL_ONE)
        return false;
    value /= DECIMAL_ONE;
    *out = (int64_t)value;
    return value >= INT64_MIN && value <= INT64_MAX;
}

bool decimal_scale(struct decimal_scale *scale, decimal weight, int64_t *value)
{
    /* The whole part and the fraction go apart, as their sum times the numerator may not fit. */
    decimal whole = weight / DECIMAL_ONE * scale->numerator;
    decimal unit = DECIMAL_ONE * scale->denominator;
    decimal rest = whole % scale->denominator * DECIMAL_ONE +
                   weight % DECIMAL_ONE * scale->numerator + scale->carry;
    /* The carry is never below -unit / 2, so this does not go below zero. */
    decimal rounded = (rest + unit / 2) / unit;
    scale->carry = rest - rounded * unit;
    decimal result = whole / scale->denominator + rounded;
    *value = (int64_t)result;
    return result <= INT64_MAX;
}

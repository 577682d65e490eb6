#include "cli/query/json_out.h"

#include "common/net/text.h"

static void put_key(struct buffer *out, const char *key)
{
    if (out->size && !strchr("{[", out->data[out->size - 1]))
        buffer_byte(out, ',');
    if (!key)
        return;
    json_put_string(out, bytes_of(key));
    buffer_byte(out, ':');
}

void json_out_open(struct buffer *out, const char *key, char bracket)
{
    put_key(out, key);
    buffer_byte(out, (uint8_t)bracket);
}

void json_out_text(struct buffer *out, const char *key, const char *text)
{
    put_key(out, key);
    json_put_string(out, bytes_of(text));
}

void json_out_integer(struct buffer *out, const char *key, int64_t value)
{
    put_key(out, key);
    json_put_i64(out, value);
}

void json_out_number(struct buffer *out, const char *key, double value)
{
    put_key(out, key);
    json_put_double(out, value);
}

void json_out_integers(struct buffer *out, const char *key, const int64_t *values, size_t count)
{
    json_out_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        json_out_integer(out, NULL, values[i]);
    buffer_byte(out, ']');
}

void json_out_texts(struct buffer *out, const char *key, char *const *texts, size_t count)
{
    json_out_open(out, key, '[');
    for (size_t i = 0; i < count; i++)
        json_out_text(out, NULL, texts[i]);
    buffer_byte(out, ']');
}

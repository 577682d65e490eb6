#include "bpf-agent/shared_text.h"

#include <stdlib.h>

struct shared_text {
    uint32_t references;
    uint32_t size_bytes;
    char text[];
};

const char *shared_text_new(struct budget *budget, struct bytes text)
{
    size_t size_bytes = sizeof(struct shared_text) + text.size + 1;
    if (!text.size || !text.data[0] || !budget_take(budget, size_bytes))
        return "";
    struct shared_text *shared = malloc(size_bytes);
    if (!shared) {
        budget_give(budget, size_bytes);
        return "";
    }
    *shared = (struct shared_text){1, (uint32_t)size_bytes};
    memcpy(shared->text, text.data, text.size);
    shared->text[text.size] = '\0';
    return shared->text;
}

const char *shared_text_hold(const char *text)
{
    if (*text)
        CONTAINER_OF(text, struct shared_text, text)->references++;
    return text;
}

void shared_text_drop(struct budget *budget, const char *text)
{
    if (!*text)
        return;
    struct shared_text *shared = CONTAINER_OF(text, struct shared_text, text);
    if (--shared->references == 0) {
        budget_give(budget, shared->size_bytes);
        free(shared);
    }
}

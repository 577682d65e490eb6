#include "services/query-frontend/insight/ledger.h"

#include "common/base/sort.h"

#define HOURS_PER_MONTH 730
#define BYTES_PER_GIB 0x1p30

struct entry *ledger_entry(struct ledger *ledger, struct bytes name)
{
    uint32_t id;
    if (!intern_add(&ledger->names, name, &id) ||
        (id == ledger->entries.count && !VEC_PUSH(ledger->arena, &ledger->entries,
                                                  (struct entry){intern_key(&ledger->names, id)})))
        return NULL;
    return &ledger->entries.items[id];
}

void ledger_add(struct ledger *ledger, int64_t *sum, int64_t value)
{
    ledger->overflowed |= __builtin_add_overflow(*sum, value, sum);
}

static void post_one(struct ledger *ledger, struct entry *entry, struct posting posting,
                     int64_t value)
{
    if (posting.kind == POST_TOTAL) {
        ledger_add(ledger, &entry->total[posting.resource], value);
        entry->byte_hours += (double)value * posting.hours;
        return;
    }
    const Api__CostRow *row = entry->row ? entry->row : ledger->other;
    Api__CostPart *part = posting.resource == RESOURCE_CPU ? row->cpu : row->memory;
    ledger_add(ledger,
               posting.kind == POST_STEP ? &part->values[posting.step] : &part->previous_total,
               value);
}

void ledger_post(struct ledger *ledger, struct entry *entry, struct posting posting, int64_t value)
{
    post_one(ledger, entry, posting, value);
    post_one(ledger, &ledger->whole, posting, value);
}

static double money_of(const struct ledger *ledger, const struct entry *entry)
{
    return (double)entry->total[RESOURCE_CPU] / (double)NS_PER_HOUR * ledger->prices->core_hour +
           entry->byte_hours / BYTES_PER_GIB * ledger->prices->gib_hour;
}

Api__CostRow *ledger_row(const struct ledger *ledger, const struct entry *entry)
{
    Api__CostRow *row = api_message(ledger->arena, &api__cost_row__descriptor);
    Api__CostPart **parts = api_messages(ledger->arena, &api__cost_part__descriptor, RESOURCES);
    if (!row || !parts)
        return NULL;
    for (int resource = 0; resource < RESOURCES; resource++) {
        parts[resource]->total = entry->total[resource];
        parts[resource]->with_callees = entry->with_callees[resource];
    }
    double length_ns = (double)MAX(ledger->range.to_ns - ledger->range.from_ns, 1);
    row->name = api_text(entry->name);
    row->category = (Api__Category)entry->category;
    row->cpu = parts[RESOURCE_CPU];
    row->memory = parts[RESOURCE_MEMORY];
    row->cores = (double)row->cpu->total / length_ns;
    row->money = money_of(ledger, entry);
    row->monthly_money = row->money * HOURS_PER_MONTH * (double)NS_PER_HOUR / length_ns;
    return row;
}

static Api__CostRow *row_with_steps(const struct ledger *ledger, const struct entry *entry)
{
    Api__CostRow *row = ledger_row(ledger, entry);
    int64_t *values = ARENA_ARRAY(ledger->arena, int64_t, RESOURCES * ledger->step_count);
    if (!row || !values)
        return NULL;
    row->cpu->values = values;
    row->memory->values = values + ledger->step_count;
    row->cpu->n_values = row->memory->n_values = ledger->step_count;
    return row;
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;
    int order = COMPARE(b->money, a->money);
    for (int resource = 0; !order && resource < RESOURCES; resource++)
        order = COMPARE(b->total[resource], a->total[resource]);
    return order ? order : bytes_compare(a->name, b->name);
}

bool ledger_rank(struct ledger *ledger, uint32_t limit, Api__GetCostResponse *out)
{
    struct entry **ranks = ARENA_ARRAY(ledger->arena, struct entry *, ledger->entries.count);
    if (!ranks)
        return false;
    VEC_EACH(entry, &ledger->entries) {
        entry->money = money_of(ledger, entry);
        if (entry->total[RESOURCE_CPU] || entry->total[RESOURCE_MEMORY])
            ranks[out->row_count++] = entry;
    }
    SORT(ranks, out->row_count, compare_entries);
    out->n_rows = api_limit(limit, API_DEFAULT_ROWS, out->row_count);
    if (!(out->rows = ARENA_ARRAY(ledger->arena, Api__CostRow *, out->n_rows)))
        return false;
    for (size_t i = 0; i < out->n_rows; i++)
        if (!(out->rows[i] = ranks[i]->row = row_with_steps(ledger, ranks[i])))
            return false;
    struct entry rest = {0};
    for (size_t i = out->n_rows; i < out->row_count; i++) {
        for (int resource = 0; resource < RESOURCES; resource++)
            ledger_add(ledger, &rest.total[resource], ranks[i]->total[resource]);
        rest.byte_hours += ranks[i]->byte_hours;
    }
    ledger->other = row_with_steps(ledger, &rest);
    out->other = out->n_rows < out->row_count ? ledger->other : NULL;
    out->total = ledger->whole.row = row_with_steps(ledger, &ledger->whole);
    return ledger->other && out->total;
}

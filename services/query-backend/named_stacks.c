#include "services/query-backend/named_stacks.h"

#include "common/block/page.h"

static bool rebuild(struct named_stacks *self, const struct symbols *symbols,
                    const uint32_t *stacks, uint32_t slot_count)
{
    struct stack_place *places;
    self->old_first_variant = self->table.first_variant;
    if (!stack_table_build(self->scratch, symbols, NULL, &self->table, &places) ||
        !(self->places = ARENA_ARRAY(self->scratch, struct stack_place, slot_count)))
        return false;
    for (uint32_t slot = 0; slot < slot_count; slot++)
        self->places[slot] = places[stacks[slot]];
    return true;
}

static bool load(struct named_stacks *self, const struct dataset *dataset, struct err *err)
{
    struct arena *scratch = self->scratch;
    if (!dataset_load_stacks(scratch, dataset, self->reads_detail, &self->table, err))
        return false;
    uint32_t slot_count = self->reads_detail ? self->table.variant_count : self->table.node_count;
    uint32_t *stacks = arena_alloc(scratch, slot_count * sizeof *stacks);
    struct symbols symbols;
    bool renamed;
    if (!stacks || !symbols_init(&symbols, scratch))
        return arena_error(scratch, err);
    if (!naming_import(self->reader, scratch, dataset, &self->table, NULL, &symbols, stacks,
                       &renamed, err))
        return false;
    if (renamed && !rebuild(self, &symbols, stacks, slot_count))
        return arena_error(scratch, err);
    if (!self->keeps_detail)
        self->table.first_variant = NULL;
    self->is_loaded = true;
    return true;
}

bool named_stacks_translate(struct named_stacks *self, struct scan_piece *piece, struct err *err)
{
    if (!self->is_loaded && !load(self, piece->dataset, err))
        return false;
    if (!self->places)
        return true;
    if (!VEC_RESERVE(self->scratch, &self->nodes, piece->count) ||
        !VEC_RESERVE(self->scratch, &self->variants, piece->count))
        return arena_error(self->scratch, err);
    for (size_t i = 0; i < piece->count; i++) {
        uint32_t slot = piece->nodes[i];
        if (self->reads_detail &&
            !stack_table_variant(self->old_first_variant, slot,
                                 piece->variants ? piece->variants[i] : 0, &slot))
            return dataset_damaged(piece->dataset, "a sample names no stack", err);
        self->nodes.items[i] = self->places[slot].node;
        self->variants.items[i] = self->places[slot].variant;
    }
    piece->nodes = self->nodes.items;
    piece->variants = self->keeps_detail ? self->variants.items : NULL;
    return true;
}

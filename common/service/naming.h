/* naming.h: gives a dataset's stacks the names that its tenant's symbols have for them. Queries and
 * compaction both come here, which is why an answer is the same before and after.
 *
 * An unnamed frame becomes its function and the calls inlined there. So does a coarse one, if the
 * dataset lists its binary and the symbols have lines. The new frames keep the binary, the build
 * ID and the address. A stack only ever grows in place, so no value changes.
 *
 * A thorough reader also finds the coarse frames of a dataset that lists none. A merge needs that,
 * because its output says which symbols all its coarse frames were tried with. */
#pragma once

#include "common/block/dataset.h"
#include "common/service/symbol_reader.h"

/* Whether coarse frames stand to gain. If so, only a table with detail is named in full. */
bool naming_needs_detail(struct symbol_reader *reader, const struct dataset *dataset, bool *needs,
                         struct err *err) MUST_USE;

/* If any frame gains, does what stack_table_import() does, with the new names, and sets *renamed.
 * Otherwise it adds no stack. For a table without detail, `used` and `stacks` go by node, and the
 * frames have nothing but names. */
bool naming_import(struct symbol_reader *reader, struct arena *arena, const struct dataset *dataset,
                   const struct stack_table *table, bool *used, struct symbols *symbols,
                   uint32_t *stacks, bool *renamed, struct err *err) MUST_USE;

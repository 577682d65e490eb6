/* cfi.h: DWARF's call frame information, as .eh_frame and .debug_frame hold it: from the bytes of
 * a function's entry to the rules at one address, and from those to the caller's registers.
 * No I/O, and every input is untrusted. */
#pragma once

#include "bpf-agent/unwind/walk.h"
#include "common/base/reader.h"

/* For all the expressions of one row. A signal frame's take about 80. */
#define CFI_EXPRESSION_BYTES 192

/* Some bytes of a table, and the address of the first. */
struct cfi_bytes {
    struct bytes bytes;
    uint64_t address;
};

/* A "CIE": what several functions share. It borrows its bytes. */
struct cfi_common {
    uint64_t code_factor;
    int64_t data_factor;
    uint8_t address_encoding;
    bool has_extras;
    bool is_signal_frame;
    struct bytes program;
};

/* An "FDE". It borrows its bytes. */
struct cfi_function {
    uint64_t start;
    uint64_t size_bytes;
    struct cfi_bytes program;
};

enum cfi_rule_kind {
    CFI_UNSTATED,
    CFI_UNDEFINED,
    CFI_SAME,
    CFI_AT_OFFSET, /* Saved at the frame address plus `value`. */
    CFI_IS_OFFSET,
    CFI_IN_REGISTER,
    CFI_AT_EXPRESSION, /* `value` is where its size and bytes are in `expressions`. */
    CFI_IS_EXPRESSION,
};

/* The frame address ("CFA") is the caller's stack pointer, unless a rule says otherwise. */
struct cfi_rules {
    int32_t values[REGISTER_COUNT];
    int32_t frame_offset; /* From frame_register. */
    int32_t frame_expression;
    uint8_t kinds[REGISTER_COUNT];
    uint8_t frame_register;
    bool frame_is_expression;
    bool is_signal_frame;
};

struct cfi_row {
    struct cfi_rules rules;
    uint64_t function_start; /* These two are set by frame_table_find(). */
    uint64_t function_bytes;
    size_t program_bytes; /* Of the function's entry, which the work of finding it follows. */
    uint8_t expression_bytes;
    uint8_t expressions[CFI_EXPRESSION_BYTES];
};

/* A pointer in one of the DW_EH_PE_ encodings, absolute or relative to where it stands. `r` reads
 * within `in`. */
bool cfi_read_pointer(struct reader *r, struct cfi_bytes in, uint8_t encoding, uint64_t *out)
    MUST_USE;
bool cfi_read_signed(struct reader *r, int64_t *out) MUST_USE;
/* A little-endian number of 1, 2, 4 or 8 bytes. */
bool cfi_read_fixed(struct reader *r, size_t size, bool is_signed, uint64_t *out) MUST_USE;

/* `body` is what follows an entry's length and ID. */
bool cfi_parse_common(struct cfi_bytes body, struct cfi_common *out) MUST_USE;
bool cfi_parse_function(struct cfi_bytes body, const struct cfi_common *common,
                        struct cfi_function *out) MUST_USE;

bool cfi_find_row(const struct cfi_common *common, const struct cfi_function *function,
                  uint64_t address, struct cfi_row *out) MUST_USE;

/* Moves the walk to the caller. `expressions` are the row's. */
enum walk_result cfi_step(const struct cfi_rules *rules, struct bytes expressions,
                          struct walk *walk);

/* Runs a DWARF expression on the walk's registers, with *initial on its stack unless that is NULL.
 * WALK_STEPPED stands for success. */
enum walk_result cfi_evaluate(struct bytes expression, const struct walk *walk,
                              const uint64_t *initial, uint64_t *out);

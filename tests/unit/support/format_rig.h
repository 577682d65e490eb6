/* format_rig.h: reads a file through format.h and gives the outcome as one line of text. */
#pragma once

#include "common/formats/format.h"

struct format_rig {
    struct arena arena;
    struct batch batch;
    struct decode_limits limits;
    struct format_options options;
    struct format_report report;
    struct err err;
};

/* For cmocka: *state is a rig with the default limits. */
int format_rig_setup(void **state);
int format_rig_teardown(void **state);
#define FORMAT_TEST(test) \
    cmocka_unit_test_setup_teardown(test, format_rig_setup, format_rig_teardown)

/* Empties the batch. Earlier results stay valid. */
void format_rig_reset(struct format_rig *rig);

/* Reads into an empty batch. Gives the samples as profile_to_text() does, with " || " between
 * profiles, or "refused: " and the message. */
const char *format_rig_read(struct format_rig *rig, enum format format, struct bytes in);

/* The samples of the batch as it is. */
const char *format_rig_samples(struct format_rig *rig);

/* The batch's type IDs, and its profiles' labels, separated by blanks. */
const char *format_rig_types(struct format_rig *rig);
const char *format_rig_labels(struct format_rig *rig);

/* The leaf of a sample. */
const struct frame *format_rig_leaf(const struct format_rig *rig, size_t profile, size_t sample);

/* The file is refused with a message that holds `cause`. */
void format_rig_refuses(struct format_rig *rig, enum format format, struct bytes in,
                        const char *cause);

struct invalid_file {
    struct bytes in;
    const char *cause;
};

/* The same for several, each with ERR_INVALID. */
void format_rig_refuses_each(struct format_rig *rig, enum format format,
                             const struct invalid_file *files, size_t count);

/* Fails each allocation in turn: each is reported, until the file reads as it does undisturbed. */
void format_rig_starve(struct format_rig *rig, enum format format, struct bytes in);

/* JSON that is written with apostrophes for quotes. */
struct bytes format_rig_json(struct format_rig *rig, const char *format, ...) PRINTF_LIKE(2);

/* xml.h: reads the XML that S3 answers with, piece by piece as it arrives. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

#define XML_TEXT_MAX_BYTES (16 * KIB)

struct xml;

/* Called at the end of each element. `path` is like "/Error/Code". `text` is what the element
 * holds after its last child, and is followed by a NUL. */
typedef bool xml_visit(void *data, const char *path, struct bytes text, struct err *err);

/* NULL when out of memory. */
struct xml *xml_new(xml_visit *visit, void *data);
void xml_free(struct xml *xml);

/* Fails with the visitor's error, or with ERR_UNAVAILABLE if the text is malformed, has a
 * DOCTYPE, passes a limit or, once `last` is set, is unfinished. */
bool xml_feed(struct xml *xml, struct bytes piece, bool last, struct err *err) MUST_USE;

/* Copies the text of the first element whose path ends in `suffix`, cut to fit. False, with ""
 * copied, if there is none before the document ends or breaks. */
bool xml_find(struct bytes document, const char *suffix, char *out, size_t out_size);

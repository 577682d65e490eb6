/* node_list.h: Pyroscope's two binary formats. Both are a tree's nodes in pre-order:
 *
 *     varint size, that many bytes of text, varint value, varint number of children
 */
#pragma once

#include "common/formats/reading.h"

/* A node's text is one frame, and its value that frame's own. */
bool node_list_read_tree(struct reading *r, struct bytes in) MUST_USE;

/* The texts along a path join into a folded stack, and may break anywhere within a frame. */
bool node_list_read_trie(struct reading *r, struct bytes in) MUST_USE;

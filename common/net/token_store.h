/* token_store.h: a server's tokens, which follow their file and the files that it names.
 * Any thread may call.
 *
 * A tokens file with a mistake is logged, and the tokens from before stay in use. A token_file with
 * one disables its own token only. */
#pragma once

#include "common/net/tokens.h"

struct token_store;

/* `path` outlives the store. Here, any mistake is a failure. */
bool token_store_new(const char *path, struct token_store **out, struct err *err) MUST_USE;
void token_store_free(struct token_store *store);

/* Takes up changes to any of the files. */
void token_store_refresh(struct token_store *store);

/* Copies the token's name and grant into `arena`, or fails with ERR_UNAUTHENTICATED. It looks at
 * the tokens file first, so a token is good as soon as it is created and dead once it is revoked.
 */
bool token_store_find(struct token_store *store, struct bytes secret, struct arena *arena,
                      const char **name, struct grant *grant, struct err *err) MUST_USE;

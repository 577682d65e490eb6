/* package.h: the package that a function belongs to, as far as its name tells. */
#pragma once

#include "common/base/bytes.h"

/* A part of `name`, or empty when it names none. An unnamed frame gives its binary.
 *
 *     net/http.(*conn).serve    net/http        java.util.HashMap.put    java.util
 *     std::sort<int>(int *)     std             Shop::Cart#total         Shop
 */
struct bytes name_package(struct bytes name);

/* What follows the last slash. */
struct bytes path_base(struct bytes path);

/* ui.h: serves the web app, which is inside the executable. Its page is `/`, the rest is below
 * `/ui/`, and every address in it is relative. */
#pragma once

#include "common/base/err.h"

struct frontend;

/* Fails with ERR_INVALID for a --trace-url that is not a web address. */
bool ui_mount(struct frontend *frontend, struct err *err) MUST_USE;

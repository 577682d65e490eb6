/* scraper.h: pulls pprof endpoints and pushes OTLP.
 *
 *     config -> source_* -> roster -> target -> lane -> common/collect/export
 *     jobs      discovery   relabel   HTTP      delta,  a queue for each tenant
 *                                               batch
 *
 * Sources, the roster and targets live on the loop's thread. Each lane is a thread, and so is the
 * exporter. */
#pragma once

#include "common/service/service.h"

extern const struct service scraper_service;

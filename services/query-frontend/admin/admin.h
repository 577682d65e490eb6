/* admin.h: flarestack.v1.AdminService. The metastore does most of it; backends read the objects. */
#pragma once

#include "proto/flarestack/v1/admin.pb-c.h"
#include "services/query-frontend/frontend.h"

bool admin_mount(struct frontend *frontend, struct err *err) MUST_USE;

/* For the files of this folder. Each gives the response, in the request's arena, or NULL. */

void *admin_ask_metastore(struct request *request, const char *path, const void *message,
                          const ProtobufCMessageDescriptor *output, struct err *err) MUST_USE;

/* deletion.c */
void *admin_delete_profiles(struct request *request, struct err *err) MUST_USE;

/* objects.c */
void *admin_list_objects(struct request *request, struct err *err) MUST_USE;
void *admin_inspect_object(struct request *request, struct err *err) MUST_USE;
void *admin_verify(struct request *request, struct err *err) MUST_USE;

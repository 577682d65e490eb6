/* s3_location.h: what an s3:// URL and the AWS_* variables say about where a bucket is. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

#define S3_PREFIX_MAX_BYTES 255

struct s3_location {
    char name[256];
    char prefix[S3_PREFIX_MAX_BYTES + 2]; /* "", or a valid key and a slash. */
    char region[64];
    char host[256];             /* Of the endpoint, with the port if one was given. */
    char base_url[600];         /* A key follows it directly. */
    char encryption_header[64]; /* These two are whole lines, or empty. */
    char kms_key_header[400];
    size_t part_bytes; /* A larger object is sent in parts of this size. */
    bool tls;
    bool virtual_host; /* The bucket's name is in the host, and not in the path. */
    bool signature_v2;
};

/* Fails with ERR_INVALID. A message never repeats what could be a password. */
bool s3_location_parse(const char *url, struct s3_location *out, struct err *err) MUST_USE;

/* "amazonaws.com", or its like for the region. */
const char *s3_location_aws_domain(const struct s3_location *location);

/* A variable of the environment, or NULL if it is unset or empty. */
const char *s3_setting(const char *name);

#include "scraper/hint.h"

#include <string.h>

/* The first row that fits is taken. */
static const struct {
    int status;        /* 0: any. */
    const char *words; /* In the error. NULL: any. */
    const char *hint;
} hints[] = {
    {0, "already in use",
     "Go records one CPU profile at a time, and something else is recording: an SDK in the "
     "program, another scraper, go tool pprof, or a second job or port that reaches the same "
     "process. Stop that one, or disable process_cpu here."},
    {0, "WriteTimeout",
     "The program's http.Server has a WriteTimeout that is shorter than the recording. Raise it, "
     "serve pprof on a server of its own, or lower seconds."},
    {0, "keep_sample_type",
     "Type and unit must match exactly. Copy one of the pairs above into keep_sample_type."},
    {0, "oauth2:", "No access token could be had. Check the job's oauth2 settings."},
    {401, NULL, "The target wants credentials: set basic_auth, authorization or oauth2."},
    {403, NULL, "The target refuses the job's credentials."},
    {404, NULL,
     "Nothing is served at this path. A Go program must import net/http/pprof and serve it on "
     "this port. For another runtime, set the entry's path, and disable the entries that it "
     "lacks."},
    {400, "HTTPS", "This port speaks TLS: set scheme to https."},
    {0, "redirects", "The target redirects in a circle, as a login page may. Check the path."},
    {0, "HTTP status 30", "The target redirects. Correct the path, or set follow_redirects."},
    {0, "not pprof",
     "Something other than a profiler answers here. Check the port and the path, and leave out "
     "the parameter debug, which makes Go answer in text."},
    {0, "Connection refused",
     "Nothing listens there. Check the port, and that the program does not listen on localhost "
     "alone."},
    {0, "wrong version number", "This port does not speak TLS: set scheme to http."},
    {0, "certificate",
     "Check ca_file and server_name, or the client's certificate, in tls_config."},
    {0, "larger than", "If the profile is really that large, raise --max-profile-size."},
    {0, "inflates to", "If the profile is really that large, raise --max-profile-size."},
};

const char *hint_for(const struct err *err, int status, const char *profile_name, int64_t seconds)
{
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if ((!hints[i].status || hints[i].status == status) &&
            (!hints[i].words || strstr(err->message, hints[i].words)))
            return hints[i].hint;
    if (err->code != ERR_TIMEOUT)
        return NULL;
    if (!seconds && strcmp(profile_name, "process_cpu") == 0)
        return "Without delta: true, Go records for 30 seconds. An entry that is listed in "
               "pprof_config does not inherit that setting: repeat it.";
    return "The target is overloaded or stuck, or a firewall drops the packets. If it is only "
           "slow, raise scrape_timeout.";
}

#include "services/query-frontend/regress/frames.h"

/* Each list is of words with a space between them. */
static const char dispatcher_endings[] =
    ".ServeHTTP .processUnaryRPC .processStreamingRPC gin.(*Context).Next fiber/v2.(*App).next "
    ".doInvoke .doDispatch HttpServlet.service .onHalfClose dispatch_request _get_response "
    "run_endpoint_function #send_action";

static const char runtime_beginnings[] =
    "runtime. runtime/ internal/runtime/ syscall. internal/poll. internal/syscall/ sync. "
    "internal/sync. entry_SYSCALL do_syscall_ __x64_sys_ asm_ futex_ __futex epoll_ "
    "pthread_cond_ pthread_mutex_ __lll_lock";

static const char scheduler_beginnings[] =
    "runtime.futex runtime.usleep runtime.osyield runtime.procyield runtime.note runtime.mcall "
    "runtime.schedule runtime.findRunnable runtime.stealWork runtime.park_m runtime.stopm "
    "runtime.mPark runtime.startm runtime.wakep runtime.netpoll runtime.sysmon runtime.mstart "
    "runtime.gopreempt_m runtime.gosched runtime.tgkill runtime.nanotime runtime.morestack "
    "internal/runtime/syscall futex_ __futex epoll_ pthread_cond_";

static const char go_packages[] =
    "archive bufio bytes cmp compress container context crypto database encoding errors fmt hash "
    "html image internal io iter log maps math mime net os path reflect regexp slices sort strconv "
    "strings sync text time unicode unique vendor";

static const char other_beginnings[] = "java. java/ javax. javax/ jdk. jdk/ sun. sun/ std:: core:: "
                                       "alloc:: __gnu_cxx:: System.";

static bool any_word(const char *words, struct bytes name,
                     bool (*fits)(struct bytes name, struct bytes word))
{
    for (struct bytes rest = bytes_of(words); rest.size;)
        if (fits(name, bytes_split(&rest, ' ')))
            return true;
    return false;
}

static bool is_in_package(struct bytes name, struct bytes word)
{
    return name.size > word.size && bytes_has_prefix(name, word) &&
           (name.data[word.size] == '.' || name.data[word.size] == '/');
}

bool frame_dispatches(struct bytes name)
{
    return any_word(dispatcher_endings, name, bytes_has_suffix);
}

bool frame_is_runtime(struct bytes name)
{
    return any_word(runtime_beginnings, name, bytes_has_prefix);
}

bool frame_schedules(struct bytes name)
{
    return any_word(scheduler_beginnings, name, bytes_has_prefix);
}

bool frame_interrupts(struct bytes name)
{
    return bytes_has_prefix(name, BYTES("runtime.asyncPreempt"));
}

bool frame_is_standard(struct bytes name)
{
    return frame_is_runtime(name) || any_word(go_packages, name, is_in_package) ||
           any_word(other_beginnings, name, bytes_has_prefix);
}

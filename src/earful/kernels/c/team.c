// The library's threads.
//
// A caller posts its tasks, and starts on them at once. Helpers take tasks while some are left. The
// caller waits only for tasks that a helper has begun, so a helper that the system keeps off its
// core delays nobody for long. A thread with nothing to do spins briefly, and then sleeps.
//
// Helpers fill only the cores that the process's other threads leave free. So a lone caller gets
// them all, and when there is a caller for each core, the helpers sleep.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "kernels.h"

// Waking a thread is slow, above all in a virtual machine. So a caller waits awake for as long as a
// long task takes.
#define CALLER_AWAKE_NS 300000
#define SPINS_BETWEEN_CLOCK_READS 500
#define RUNS_PER_THREAD 2  // of the tasks that are left
#define STACK_BYTES (1 << 20)

typedef struct {
    atomic_bool is_taken;
    Task *task;
    const void *arguments;
    _Atomic Size count, unclaimed, unfinished;
    char own_cache_line[128];
} Post;

typedef struct {
    pthread_cond_t condition;
    atomic_int sleepers;
} Bed;

typedef struct {
    Team *team;
    Size rank;  // a call that can use n helpers gets those below n
    pthread_t thread;
    Bed bed;
} Helper;

struct Team {
    pthread_mutex_t lock;
    Bed callers_bed;
    atomic_bool is_closing;
    const volatile Size *busy_threads;  // the callers, and whatever else computes in the process
    Size helper_awake_ns;
    _Atomic Size helper_count;
    Size post_count;
    Helper *helpers;
    Post *posts;
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void wake(Team *team, Bed *bed) {
    if (bed->sleepers == 0) return;
    // A thread that is about to sleep holds the lock, so it cannot miss the signal.
    pthread_mutex_lock(&team->lock);
    pthread_mutex_unlock(&team->lock);
    pthread_cond_broadcast(&bed->condition);
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static Size free_helpers(const Team *team) {
    Size busy = *team->busy_threads;
    return team->helper_count + 1 - (busy > 1 ? busy : 1);
}

static bool has_a_core(const Helper *helper) { return helper->rank < free_helpers(helper->team); }

// `helper` is NULL for a caller, which keeps its core for its next operation. A helper offers its
// own to other threads meanwhile.
static bool spin_until(bool is_ready(const void *), const void *subject, const Helper *helper) {
    int64_t deadline_ns = now_ns() + (helper ? helper->team->helper_awake_ns : CALLER_AWAKE_NS);
    do {
        if (helper && !has_a_core(helper)) break;
        for (int spin = 0; spin < SPINS_BETWEEN_CLOCK_READS; spin++, relax()) {
            if (is_ready(subject)) return true;
        }
        if (helper) sched_yield();
    } while (now_ns() < deadline_ns);
    return false;
}

static void sleep_until(bool is_ready(const void *), const void *subject, Team *team, Bed *bed) {
    pthread_mutex_lock(&team->lock);
    ++bed->sleepers;
    while (!is_ready(subject)) pthread_cond_wait(&bed->condition, &team->lock);
    --bed->sleepers;
    pthread_mutex_unlock(&team->lock);
}

// Neighbouring tasks use the same memory, so a thread takes a run of them. The runs get shorter
// toward the end, so that all threads finish together. False if no task was left.
static bool run_some_tasks(Team *team, Post *post) {
    for (Size left = post->unclaimed; left > 0;) {
        Size taken = steps_in(left, RUNS_PER_THREAD * team_size(team));
        if (!atomic_compare_exchange_weak(&post->unclaimed, &left, left - taken)) continue;
        // The post cannot be reused before these tasks end, so its fields are safe to read now.
        Size first = post->count - left;
        for (Size at = first; at < first + taken; at++) post->task(post->arguments, at);
        if ((post->unfinished -= taken) == 0) wake(team, &team->callers_bed);
        return true;
    }
    return false;
}

static bool can_use(const Post *post, const Helper *helper) {
    return post->unclaimed > 0 && helper->rank < post->count - 1 && has_a_core(helper);
}

static bool is_needed(const void *subject) {
    const Helper *helper = subject;
    for (Size index = 0; index < helper->team->post_count; index++) {
        if (can_use(&helper->team->posts[index], helper)) return true;
    }
    return helper->team->is_closing;
}

static bool is_finished(const void *post) { return ((const Post *)post)->unfinished == 0; }

static void *help(void *subject) {
    Helper *helper = subject;
    Team *team = helper->team;
    while (!team->is_closing) {
        if (!spin_until(is_needed, helper, helper)) {
            sleep_until(is_needed, helper, team, &helper->bed);
        }
        for (Size index = 0; index < team->post_count; index++) {
            Post *post = &team->posts[index];
            while (can_use(post, helper) && run_some_tasks(team, post)) continue;
        }
    }
    return NULL;
}

static Post *take_post(Team *team) {
    for (Size index = 0; index < team->post_count; index++) {
        if (!atomic_exchange(&team->posts[index].is_taken, true)) return &team->posts[index];
    }
    return NULL;
}

void share_out(Team *team, Task *task, const void *arguments, Size count) {
    Size helpers = least(count - 1, free_helpers(team));
    Post *post = helpers > 0 ? take_post(team) : NULL;
    if (!post) {
        for (Size index = 0; index < count; index++) task(arguments, index);
        return;
    }
    post->task = task;
    post->arguments = arguments;
    post->count = count;
    post->unfinished = count;
    post->unclaimed = count;
    for (Size rank = 0; rank < helpers; rank++) wake(team, &team->helpers[rank].bed);
    while (run_some_tasks(team, post)) continue;
    if (!spin_until(is_finished, post, NULL)) {
        sleep_until(is_finished, post, team, &team->callers_bed);
    }
    post->is_taken = false;
}

Size team_size(const Team *team) {
    Size helpers = free_helpers(team);
    return 1 + (helpers > 0 ? helpers : 0);
}

// `callers` is how many threads may share out work at once. If the system refuses a thread, the
// team is smaller. NULL means that memory ran out.
EXPORT Team *open_team(Size helpers, Size callers, const Size *busy_threads, Size helper_awake_ns) {
    Team *team = calloc(1, sizeof(Team) + callers * sizeof(Post) + helpers * sizeof(Helper));
    if (!team) return NULL;
    team->posts = (Post *)(team + 1);
    team->post_count = callers;
    team->helpers = (Helper *)(team->posts + callers);
    team->busy_threads = busy_threads;
    team->helper_awake_ns = helper_awake_ns;
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->callers_bed.condition, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (; team->helper_count < helpers; team->helper_count++) {
        Helper *helper = &team->helpers[team->helper_count];
        helper->team = team;
        helper->rank = team->helper_count;
        pthread_cond_init(&helper->bed.condition, NULL);
        if (pthread_create(&helper->thread, &attributes, help, helper) != 0) break;
    }
    pthread_attr_destroy(&attributes);
    return team;
}

EXPORT void close_team(Team *team) {
    team->is_closing = true;
    for (Size rank = 0; rank < team->helper_count; rank++) {
        wake(team, &team->helpers[rank].bed);
        pthread_join(team->helpers[rank].thread, NULL);
        pthread_cond_destroy(&team->helpers[rank].bed.condition);
    }
    pthread_cond_destroy(&team->callers_bed.condition);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

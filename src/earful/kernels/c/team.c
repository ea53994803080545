// The library's threads.
//
// A caller posts its tasks, and starts on them at once. Helpers take tasks while some are left. The
// caller waits only for tasks that a helper has begun, so a helper that the system keeps off its
// core delays nobody for long. A thread with nothing to do spins briefly, and then sleeps.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "kernels.h"

// Waking a thread is slow, above all in a virtual machine. So a caller waits awake for as long as a
// long task takes, and a helper for as long as Python takes between two programs.
#define CALLER_AWAKE_NS 300000
#define HELPER_AWAKE_NS 1000000
#define SPINS_BETWEEN_CLOCK_READS 500
#define STACK_BYTES (1 << 20)

typedef struct {
    atomic_bool is_taken;
    Task *task;
    const void *arguments;
    Size count;
    _Atomic Size unclaimed, unfinished;
    char own_cache_line[128];
} Post;

struct Team {
    pthread_mutex_t lock;
    pthread_cond_t work_posted, work_finished;
    atomic_int sleeping_helpers, sleeping_callers;
    atomic_bool is_closing;
    Size helper_count, post_count;
    pthread_t *helpers;
    Post *posts;
};

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static void wake(Team *team, pthread_cond_t *condition, atomic_int *sleepers) {
    if (*sleepers == 0) return;
    // A thread that is about to sleep holds the lock, so it cannot miss the signal.
    pthread_mutex_lock(&team->lock);
    pthread_mutex_unlock(&team->lock);
    pthread_cond_broadcast(condition);
}

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

// A helper offers its core to other threads meanwhile. A caller keeps it for its next operation.
static bool spin_until(bool is_ready(const void *), const void *subject, bool is_helper) {
    int64_t deadline_ns = now_ns() + (is_helper ? HELPER_AWAKE_NS : CALLER_AWAKE_NS);
    do {
        for (int spin = 0; spin < SPINS_BETWEEN_CLOCK_READS; spin++, relax()) {
            if (is_ready(subject)) return true;
        }
        if (is_helper) sched_yield();
    } while (now_ns() < deadline_ns);
    return false;
}

static void sleep_until(bool is_ready(const void *), const void *subject, Team *team,
                        pthread_cond_t *condition, atomic_int *sleepers) {
    pthread_mutex_lock(&team->lock);
    ++*sleepers;
    while (!is_ready(subject)) pthread_cond_wait(condition, &team->lock);
    --*sleepers;
    pthread_mutex_unlock(&team->lock);
}

static void work_on(Team *team, Post *post) {
    for (Size left = post->unclaimed; left > 0; left = post->unclaimed) {
        if (!atomic_compare_exchange_weak(&post->unclaimed, &left, left - 1)) continue;
        // The post cannot be reused before this task ends, so its fields are safe to read now.
        post->task(post->arguments, post->count - left);
        if (--post->unfinished == 0) wake(team, &team->work_finished, &team->sleeping_callers);
    }
}

static bool needs_helpers(const void *subject) {
    const Team *team = subject;
    for (Size index = 0; index < team->post_count; index++) {
        if (team->posts[index].unclaimed > 0) return true;
    }
    return team->is_closing;
}

static bool is_finished(const void *post) { return ((const Post *)post)->unfinished == 0; }

static void *help(void *subject) {
    Team *team = subject;
    while (!team->is_closing) {
        if (!spin_until(needs_helpers, team, true)) {
            sleep_until(needs_helpers, team, team, &team->work_posted, &team->sleeping_helpers);
        }
        for (Size index = 0; index < team->post_count; index++) work_on(team, &team->posts[index]);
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
    Post *post = count > 1 && team->helper_count ? take_post(team) : NULL;
    if (!post) {
        for (Size index = 0; index < count; index++) task(arguments, index);
        return;
    }
    post->task = task;
    post->arguments = arguments;
    post->count = count;
    post->unfinished = count;
    post->unclaimed = count;
    wake(team, &team->work_posted, &team->sleeping_helpers);
    work_on(team, post);
    if (!spin_until(is_finished, post, false)) {
        sleep_until(is_finished, post, team, &team->work_finished, &team->sleeping_callers);
    }
    post->is_taken = false;
}

Size team_size(const Team *team) { return team->helper_count + 1; }

// `callers` is how many threads may share out work at once. If the system refuses a thread, the
// team is smaller. NULL means that memory ran out.
EXPORT Team *open_team(Size helpers, Size callers) {
    Team *team = calloc(1, sizeof(Team) + callers * sizeof(Post) + helpers * sizeof(pthread_t));
    if (!team) return NULL;
    team->posts = (Post *)(team + 1);
    team->post_count = callers;
    team->helpers = (pthread_t *)(team->posts + callers);
    pthread_mutex_init(&team->lock, NULL);
    pthread_cond_init(&team->work_posted, NULL);
    pthread_cond_init(&team->work_finished, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    while (team->helper_count < helpers &&
           pthread_create(&team->helpers[team->helper_count], &attributes, help, team) == 0) {
        team->helper_count++;
    }
    pthread_attr_destroy(&attributes);
    return team;
}

EXPORT void close_team(Team *team) {
    team->is_closing = true;
    wake(team, &team->work_posted, &team->sleeping_helpers);
    for (Size index = 0; index < team->helper_count; index++) {
        pthread_join(team->helpers[index], NULL);
    }
    pthread_cond_destroy(&team->work_posted);
    pthread_cond_destroy(&team->work_finished);
    pthread_mutex_destroy(&team->lock);
    free(team);
}

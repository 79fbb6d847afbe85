/* C11 threads, which Visual Studio has and MinGW lacks, over winpthreads. */
#ifndef PORTWRIGHT_THREADS_H
#define PORTWRIGHT_THREADS_H

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <time.h>

#if !defined(__cplusplus) && __STDC_VERSION__ < 202311L && !defined(thread_local)
#define thread_local _Thread_local
#endif
#define ONCE_FLAG_INIT PTHREAD_ONCE_INIT
#define TSS_DTOR_ITERATIONS PTHREAD_DESTRUCTOR_ITERATIONS

typedef pthread_t thrd_t;
typedef pthread_mutex_t mtx_t;
typedef pthread_cond_t cnd_t;
typedef pthread_key_t tss_t;
typedef pthread_once_t once_flag;
typedef int (*thrd_start_t)(void *);
typedef void (*tss_dtor_t)(void *);

enum { thrd_success, thrd_nomem, thrd_timedout, thrd_busy, thrd_error };
enum { mtx_plain = 0, mtx_recursive = 1, mtx_timed = 2 };

static __inline int thrd_status_(int code) {
    switch (code) {
    case 0: return thrd_success;
    case ENOMEM: return thrd_nomem;
    case ETIMEDOUT: return thrd_timedout;
    case EBUSY: return thrd_busy;
    default: return thrd_error;
    }
}

/* An int and a pointer come back in the same register, so the start function serves as it is. */
static __inline int thrd_create(thrd_t *t, thrd_start_t start, void *argument) {
    return thrd_status_(pthread_create(t, NULL, (void *(*)(void *))(void *)start, argument));
}
static __inline int thrd_join(thrd_t t, int *result) {
    void *value = NULL;
    int code = pthread_join(t, &value);
    if (result) *result = (int)(intptr_t)value;
    return thrd_status_(code);
}
static __inline int thrd_sleep(const struct timespec *duration, struct timespec *left) {
    return nanosleep(duration, left) == 0 ? 0 : errno == EINTR ? -1 : -2;
}
static __inline int thrd_detach(thrd_t t) { return thrd_status_(pthread_detach(t)); }
static __inline int thrd_equal(thrd_t a, thrd_t b) { return pthread_equal(a, b); }
static __inline thrd_t thrd_current(void) { return pthread_self(); }
static __inline void thrd_exit(int result) { pthread_exit((void *)(intptr_t)result); }
static __inline void thrd_yield(void) { sched_yield(); }
static __inline void call_once(once_flag *flag, void (*f)(void)) { pthread_once(flag, f); }

static __inline int mtx_init(mtx_t *m, int kind) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (kind & mtx_recursive) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    return thrd_status_(pthread_mutex_init(m, &attributes));
}
static __inline int mtx_lock(mtx_t *m) { return thrd_status_(pthread_mutex_lock(m)); }
static __inline int mtx_trylock(mtx_t *m) { return thrd_status_(pthread_mutex_trylock(m)); }
static __inline int mtx_timedlock(mtx_t *m, const struct timespec *until) {
    return thrd_status_(pthread_mutex_timedlock(m, until));
}
static __inline int mtx_unlock(mtx_t *m) { return thrd_status_(pthread_mutex_unlock(m)); }
static __inline void mtx_destroy(mtx_t *m) { pthread_mutex_destroy(m); }

static __inline int cnd_init(cnd_t *c) { return thrd_status_(pthread_cond_init(c, NULL)); }
static __inline int cnd_signal(cnd_t *c) { return thrd_status_(pthread_cond_signal(c)); }
static __inline int cnd_broadcast(cnd_t *c) { return thrd_status_(pthread_cond_broadcast(c)); }
static __inline int cnd_wait(cnd_t *c, mtx_t *m) { return thrd_status_(pthread_cond_wait(c, m)); }
static __inline int cnd_timedwait(cnd_t *c, mtx_t *m, const struct timespec *until) {
    return thrd_status_(pthread_cond_timedwait(c, m, until));
}
static __inline void cnd_destroy(cnd_t *c) { pthread_cond_destroy(c); }

static __inline int tss_create(tss_t *key, tss_dtor_t destructor) {
    return thrd_status_(pthread_key_create(key, destructor));
}
static __inline void *tss_get(tss_t key) { return pthread_getspecific(key); }
static __inline int tss_set(tss_t key, void *v) { return thrd_status_(pthread_setspecific(key, v)); }
static __inline void tss_delete(tss_t key) { pthread_key_delete(key); }

#endif

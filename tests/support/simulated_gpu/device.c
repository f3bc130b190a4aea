/* One stream of a made-up GPU for each of two ranks. Its state lies in a file that both of them map. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* `Stream` in torch/_C.py has the same fields. */
struct stream {
    long pid, waiting, queued;
    double idle_at, timeout;
    long operations[64];
    double queued_at[64], starts_at[64];
};

static volatile struct stream *own, *peer;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

void attach(struct stream *own_stream, struct stream *peer_stream) { own = own_stream, peer = peer_stream; }

/* A collective ends once both ranks have queued the same one, and the kernels before it are over. */
bool is_finished(long number) {
    return peer->queued > number && peer->operations[number] == own->operations[number] &&
           now() > own->starts_at[number] && now() > peer->starts_at[number];
}

/* As CUDA does, this spins. As NCCL's watchdog does, it aborts some seconds after the group's timeout. */
bool synchronize(void) {
    own->waiting = 1;
    for (long number = 0; number < own->queued; number++)
        while (!is_finished(number))
            if (now() > own->queued_at[number] + own->timeout + 4) abort();
    while (now() < own->idle_at) continue;
    own->waiting = 0;
    return true;
}

static void *poll_for_work(void *name) {
    if (name) pthread_setname_np(pthread_self(), name);
    for (;;) usleep(100000);
}

/* NCCL's proxy. Without a name it has that of the thread which starts it. */
void start_proxy(bool is_named) {
    pthread_t thread;
    pthread_create(&thread, NULL, poll_for_work, is_named ? "NCCL Service 0" : NULL);
}

static void *run_hook(void *hook) {
    pthread_setname_np(pthread_self(), "pt_autograd_0");
    ((void (*)(void))hook)();
    return NULL;
}

void backward(void *hook) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_hook, hook);
    pthread_join(thread, NULL);
}

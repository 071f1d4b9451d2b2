// build: --check=races -pthread
#include "case.h"
#include <algorithm>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

constexpr int N = 64;

static void add_one(int *u) {
#pragma omp target teams distribute parallel for map(u[0:N])
  for (int i = 0; i < N; i++) u[i]++;
}

#pragma omp declare target
static int scaled(int number) {
  static const int factor = omp_get_num_devices() * 0 + 3;
  return factor * number;
}
#pragma omp end declare target

// case static_variable: clean
CASE(static_variable) {
  int u[N];
#pragma omp target teams distribute parallel for map(from : u)
  for (int i = 0; i < N; i++) u[i] = scaled(i);
  EXPECT(u[5] == 15);
}

// case threads_in_turn: clean
CASE(threads_in_turn) {
  std::vector<int> u(N);
  std::async(std::launch::async, add_one, u.data()).get();
  std::promise<void> promise;
  std::mutex mutex;
  std::condition_variable changed;
  bool is_due = false;
  std::thread other([&] {
    add_one(u.data());
    promise.set_value();
    std::unique_lock<std::mutex> lock(mutex);
    changed.wait(lock, [&] { return is_due; });
    add_one(u.data());
  });
  promise.get_future().wait();
  add_one(u.data());
  mutex.lock(), is_due = true, mutex.unlock();
  changed.notify_one();
  other.join();
  EXPECT(u[N - 1] == 4);
}

template <class Body> static void for_each_index(int *u, Body body) {
#pragma omp target teams distribute parallel for map(u[0:N])
  for (int i = 0; i < N; i++) body(u, i);
}

// case lambda: race -
CASE(lambda) {
  std::vector<int> u(N);
  for_each_index(u.data(), [](int *u, int i) {
    std::vector<int> own(4, i);
    u[i BUG(/ 2)] = std::max(own[0], 1); // <- here
  });
}

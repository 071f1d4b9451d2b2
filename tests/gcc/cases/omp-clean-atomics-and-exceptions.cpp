// expect: clean
// The hooks perform each atomic operation themselves, and an exception leaves frames behind.
#include <atomic>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <vector>

template <class T> static bool works() {
  T word = 12, expected = 1;
  bool ok = __atomic_fetch_add(&word, 3, __ATOMIC_RELAXED) == 12;
  ok &= __atomic_sub_fetch(&word, 1, __ATOMIC_ACQ_REL) == 14;
  ok &= __atomic_and_fetch(&word, 7, __ATOMIC_SEQ_CST) == 6;
  ok &= __atomic_or_fetch(&word, 9, __ATOMIC_SEQ_CST) == 15;
  ok &= __atomic_xor_fetch(&word, 5, __ATOMIC_SEQ_CST) == 10;
  ok &= __atomic_nand_fetch(&word, 2, __ATOMIC_SEQ_CST) == T(~T(2));
  ok &= !__atomic_compare_exchange_n(&word, &expected, 4, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
  ok &= __atomic_compare_exchange_n(&word, &expected, 4, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
  ok &= __atomic_exchange_n(&word, 5, __ATOMIC_SEQ_CST) == 4;
  __atomic_store_n(&word, 6, __ATOMIC_RELEASE);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return ok && __atomic_load_n(&word, __ATOMIC_ACQUIRE) == 6;
}

static void count(std::vector<double> &totals) {
  double scratch[32] = {}, *total = totals.data();
#pragma omp target teams distribute parallel for map(to : scratch) map(total[0 : 1])
  for (int i = 0; i < 32; i++) {
    scratch[i] = 0.5;
#pragma omp atomic
    total[0] += scratch[i];
  }
  throw std::runtime_error("done");
}

int main() {
  auto totals = std::make_shared<std::vector<double>>(1);
  try {
    count(*totals);
  } catch (const std::exception &) {
  }
  bool ok = totals->at(0) == 16 && works<uint8_t>() && works<uint16_t>() && works<uint32_t>();
#ifdef __SANITIZE_ADDRESS__
  // Another build would need libatomic.
  ok &= works<unsigned __int128>();
#endif
  return !(ok && works<uint64_t>());
}

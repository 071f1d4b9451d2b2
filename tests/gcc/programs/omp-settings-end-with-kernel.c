// What one kernel sets does not reach the next, and the host keeps its own threads.
#include "check.h"

int main(void) {
  int before, after, teams = 0, limit, on_host = 0;
#pragma omp target map(from : before)
  before = omp_get_max_threads(), omp_set_num_threads(before + 3);
#pragma omp target teams num_teams(3) thread_limit(2) reduction(+ : teams) map(teams) map(from : limit)
#pragma omp parallel num_threads(1)
  teams++, limit = omp_get_thread_limit();
#pragma omp target map(from : after)
  after = omp_get_max_threads() * omp_get_num_teams();
  CHECK(before == after && teams == 3 && limit == 2);
#pragma omp parallel num_threads(3) reduction(+ : on_host)
  on_host++;
  CHECK(on_host == 3);
}

int sum_below(int limit);

int main(void) { return sum_below(100) < 0; }

// A `main` for a library or an object that has the function `work`.
int work(void);

int main(void) { return work(); }

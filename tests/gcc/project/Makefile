app: main.o libfield.a
	$(FC) $(FFLAGS) $^ -o $@

libfield.a: field.o
	$(AR) rcs $@ $^

main.o: field.o

%.o: %.F90
	$(FC) $(FFLAGS) -c $<

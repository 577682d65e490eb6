/* Python from a shared library. It uses a variable of the library, so that the linker moves that
 * into the program. */
extern char PyCode_Type[];
int Py_BytesMain(int argc, char **argv);

int main(int argc, char **argv)
{
    return *(volatile char *)PyCode_Type * 0 + Py_BytesMain(argc, argv);
}

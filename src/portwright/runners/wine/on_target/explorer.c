/* Takes the place of Wine's desktop, which is of no use without a display. The real one inherits
 * the pipes of whichever program first needs it and keeps them open, so that reading that
 * program's output never ends. */
int main(void) { return 0; }

gantry_test(client-formats SOURCES formats.c LIBRARIES formats)
gantry_test(client-numbers SOURCES numbers.c LIBRARIES formats rig)
gantry_test(client-peer SOURCES peer.c LIBRARIES libgantry protocol Threads::Threads)

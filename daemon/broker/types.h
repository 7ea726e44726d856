/* The broker's main structures point to each other, so they are all named here first. */
#pragma once

typedef struct Account Account;
typedef struct Block Block;
typedef struct Broker Broker;
typedef struct Buffer Buffer;
typedef struct Client Client;
typedef struct Context Context;
typedef struct Device Device;
typedef struct Domain Domain;
typedef struct Graph Graph;
typedef struct Instance Instance;
typedef struct Object Object;
typedef struct Process Process;
typedef struct Request Request;
typedef struct Stream Stream;
typedef struct Work Work;

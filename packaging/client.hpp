#pragma once

// The whole client library: blocking and asynchronous calls, and the worker loops.

#include "client/async_client.hpp"
#include "client/client.hpp"
#include "client/worker.hpp"

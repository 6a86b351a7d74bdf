// Enqueues a job and takes it, from an Asio coroutine.
//
//   example_coroutine [URL]

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <iostream>

#include "client/async_client.hpp"

using namespace blaster::client;
using boost::asio::use_awaitable;

// Each call has a name: g++ 12 destroys a braced temporary inside co_await twice.
boost::asio::awaitable<blaster::Fault> pass_a_job(AsyncClient& client) {
  const Enqueue enqueue{.queue = "greetings", .data = "hello"};
  const auto enqueued = co_await client.async_call(enqueue, use_awaitable);
  if (!enqueued) co_return enqueued.error();

  const Pull pull{.queue = "greetings"};
  const auto pulled = co_await client.async_call(pull, use_awaitable);
  if (!pulled) co_return pulled.error();

  for (const auto& job : pulled->jobs) {
    std::cout << job.data << '\n';
    const Done done{*job.receipt};
    const auto finished = co_await client.async_call(done, use_awaitable);
    if (!finished) co_return finished.error();
  }
  co_return std::nullopt;
}

int main(int argc, char** argv) try {
  boost::asio::io_context io;
  AsyncClient client{io.get_executor(), {.urls = {argc > 1 ? argv[1] : "ws://127.0.0.1:3412"}}};
  co_spawn(io, pass_a_job(client),
           [&](const std::exception_ptr& thrown, const blaster::Fault& fault) {
             client.close();
             if (thrown) std::rethrow_exception(thrown);
             if (fault) throw Failure{*fault};
           });
  io.run();
} catch (const Failure& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}

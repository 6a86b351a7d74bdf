#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/buffer.hpp>
#include <boost/system/error_code.hpp>
#include <memory>

#include "client/detail/address.hpp"

namespace blaster::client::detail {

// The certificates of one client. Throws Failure if a file cannot be used.
class Tls;
std::shared_ptr<Tls> load_tls(const Options& options);

// A TCP connection, with or without TLS, as an Asio stream. Having one type for both halves the
// code that Beast generates. Handlers run on the transport's executor.
class Transport {
 public:
  using executor_type = boost::asio::any_io_executor;

  Transport(const executor_type& executor, std::shared_ptr<Tls> tls);
  ~Transport();

  // Has checked the certificate and the host name by the time it reports no problem.
  void connect(const Address& address, std::function<void(const std::string& problem)> done);
  void close();
  // See Socket. It counts the parts of a TLS record too.
  std::uint64_t bytes_received() const;

  executor_type get_executor() const;

  template <class Buffers, class Handler>
  void async_read_some(const Buffers& buffers, Handler&& handler) {
    read(listed<boost::asio::mutable_buffer>(buffers), erased(std::forward<Handler>(handler)));
  }

  template <class Buffers, class Handler>
  void async_write_some(const Buffers& buffers, Handler&& handler) {
    write(listed<boost::asio::const_buffer>(buffers), erased(std::forward<Handler>(handler)));
  }

 private:
  using Moved = std::function<void(boost::system::error_code, std::size_t)>;

  template <class Buffer, class Buffers>
  static std::vector<Buffer> listed(const Buffers& buffers) {
    std::vector<Buffer> list;
    const auto end = boost::asio::buffer_sequence_end(buffers);
    for (auto at = boost::asio::buffer_sequence_begin(buffers); at != end; ++at)
      list.push_back(*at);
    return list;
  }

  template <class Handler>
  static Moved erased(Handler handler) {
    return [shared = std::make_shared<Handler>(std::move(handler))](
               boost::system::error_code failure, std::size_t bytes) { (*shared)(failure, bytes); };
  }

  void read(const std::vector<boost::asio::mutable_buffer>& buffers, Moved moved);
  void write(const std::vector<boost::asio::const_buffer>& buffers, Moved moved);

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace blaster::client::detail

#include "client/async_client.hpp"

#include "client/detail/engine.hpp"
#include "client/detail/stream.hpp"
#include "client/detail/web.hpp"

namespace blaster::client {

AsyncSubscription::AsyncSubscription(boost::asio::any_io_executor executor,
                                     const std::shared_ptr<detail::Stream>& stream)
    : executor_{std::move(executor)}, stream_{stream.get(), [stream](detail::Stream*) {
                                                stream->close(false, [](const Fault&) {});
                                              }} {}

void AsyncSubscription::next(detail::Completion<Event> done) const {
  stream_->mailbox().take(std::move(done));
}

void AsyncSubscription::ack(const Event& event) const { stream_->ack(event); }

void AsyncSubscription::close(bool drop, detail::Completion<Ok> done) const {
  stream_->close(
      drop, [done = std::move(done)](const Fault& fault) { fault ? done(*fault) : done(Ok{}); });
}

AsyncClient::AsyncClient(const boost::asio::any_io_executor& executor, const Options& options)
    : executor_{executor},
      engine_{detail::Engine::start(options, detail::make_reactor(executor, options))} {}

void AsyncClient::close() { engine_->close(); }

void AsyncClient::submit(Request request, std::function<void(Reply&)> done) {
  engine_->submit(std::move(request), detail::WhenFull::refuse, std::move(done));
}

Fault AsyncClient::publish_unconfirmed(const UnconfirmedPublish& publish) {
  return engine_->publish_unconfirmed(publish, detail::WhenFull::refuse);
}

void AsyncClient::flush(detail::Completion<Ok> done) {
  engine_->flush(
      [done = std::move(done)](const Fault& fault) { fault ? done(*fault) : done(Ok{}); });
}

void AsyncClient::open(Request request, detail::Completion<AsyncSubscription> done) {
  detail::Stream::open(
      engine_, std::move(request),
      [executor = executor_, done = std::move(done)](detail::Stream::Opened opened) {
        opened ? done(AsyncSubscription{executor, *opened}) : done(opened.error());
      });
}

}  // namespace blaster::client

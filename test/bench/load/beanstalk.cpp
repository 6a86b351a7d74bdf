// beanstalkd, pipelined, on its default tube.

#include "test/bench/load/client.hpp"
#include "test/bench/load/text.hpp"

namespace blaster::bench {
namespace {

class BeanstalkClient final : public Client {
 public:
  BeanstalkClient(const Options& options, const Traffic& traffic, std::size_t port)
      : Client{options, traffic, port, Framing::none} {}

  void ping() override {
    frame_ += "list-tube-used\r\n";
    ++awaited_;
  }

  void enqueue(std::string_view /*queue*/, std::uint64_t number) override {
    frame_ += put_;
    append_payload(number);
    frame_ += "\r\n";
    ++awaited_;
  }

  // A `reserve` holds up the commands behind it, so there is one only for a job that was sent.
  void work(std::size_t jobs) override {
    while (jobs-- > 0) frame_ += "reserve\r\n";
  }

 private:
  static constexpr std::string_view kReserved = "RESERVED ";

  void parse(std::string_view& bytes) override {
    while (const auto stanza = take_stanza(bytes, kReserved)) {
      const auto line = stanza->line;
      if (line.starts_with(kReserved)) {
        accept_job(stanza->block);
        append_all(frame_, "delete ", line.substr(kReserved.size()), "\r\n");
      } else if (line == "DELETED") {
        ++finished_;
      } else if (line.starts_with("INSERTED ") || line.starts_with("USING ")) {
        --awaited_;
      } else {
        unexpected(line);
      }
    }
  }

  std::string put_ = "put 0 0 60 " + std::to_string(options_.bytes) + "\r\n";
};

}  // namespace

std::unique_ptr<Client> connect_beanstalk(const Options& options, const Traffic& traffic,
                                          std::size_t port) {
  return std::make_unique<BeanstalkClient>(options, traffic, port);
}

}  // namespace blaster::bench

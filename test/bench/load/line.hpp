#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

struct ssl_st;

namespace blaster::bench {

// A non-blocking TCP connection, perhaps with TLS, perhaps with WebSocket framing.
// Every failure throws: a benchmark has nothing to recover to.
class Line {
 public:
  enum class Framing : std::uint8_t { none, text, binary };

  Line(std::size_t port, const std::string& ca, Framing framing, std::string_view subprotocol = {});
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  virtual ~Line();

  int descriptor() const { return descriptor_; }
  bool blocked() const { return written_ < out_.size(); }

  void end_frame();  // What was appended to `frame_` becomes one WebSocket message.
  void flush();      // Ends the frame and writes what the socket takes.
  void receive();    // Reads once, and parses what came.

 protected:
  // Takes whole units off the front. Text comes as whole WebSocket messages.
  virtual void parse(std::string_view& bytes) = 0;

  std::string frame_;

 private:
  void start_tls(const std::string& ca);
  void upgrade(std::string_view subprotocol);
  std::size_t read_some(std::span<char> space);
  void append_frame(unsigned opcode, std::string_view body);
  void unframe(std::string_view& bytes);
  bool take_head(std::string_view& bytes);
  void feed(std::string_view piece, bool whole);  // `whole`: it ends a WebSocket message.
  void complete_unit(std::string_view& piece);

  int descriptor_;
  ssl_st* tls_ = nullptr;
  Framing framing_;
  std::string out_;
  std::size_t written_ = 0;
  std::string cut_head_;  // The start of a frame's head, or of a control frame.
  std::size_t frame_rest_ = 0;
  bool final_frame_ = false;
  std::string unparsed_;
};

}  // namespace blaster::bench

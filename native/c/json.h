#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace motionpiece {

// A value in a document that nlohmann/json has parsed. Every accessor throws an InputError if the
// value is of another type, where the library would convert it.
//
// The library parses and frees a document without recursion, but copies one recursively. So values
// are only ever pointed to, and no depth of nesting can overflow the stack.
class Json {
 public:
  static Json parse(std::string_view text);

  bool has(std::string_view field) const;
  Json operator[](std::string_view field) const;
  std::vector<Json> items() const;
  const std::string& text() const;
  double number() const;
  int32_t whole() const;
  bool flag() const;

 private:
  explicit Json(std::shared_ptr<const nlohmann::json> value) : value_(std::move(value)) {}

  std::shared_ptr<const nlohmann::json> value_;  // keeps the whole document alive
};

}  // namespace motionpiece

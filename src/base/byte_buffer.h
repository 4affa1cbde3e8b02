#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace walferry {

// Bytes that grow at the end. Unlike std::string it appends without a call, leaves new bytes
// unset, and lets the allocator grow a large block without copying it.
class ByteBuffer {
 public:
  ByteBuffer() = default;
  ByteBuffer(const ByteBuffer& other) {
    std::copy_n(other.data_, other.size_, extend(other.size_));
  }
  ByteBuffer(ByteBuffer&& other) noexcept { swap(other); }
  ByteBuffer& operator=(ByteBuffer other) noexcept {
    swap(other);
    return *this;
  }
  ~ByteBuffer() { std::free(data_); }

  // Gives room for `count` bytes after the end. Those that are set there count once they are kept.
  [[nodiscard]] char* spare(std::size_t count) {
    if (count > capacity_ - size_) grow(size_ + count);
    return data_ + size_;
  }
  void keep_up_to(const char* end) { size_ = static_cast<std::size_t>(end - data_); }
  // Gives the `count` new bytes, for the caller to set.
  [[nodiscard]] char* extend(std::size_t count) {
    char* const room = spare(count);
    size_ += count;
    return room;
  }
  // With GCC 12, std::ranges::copy would go byte by byte.
  void append(std::string_view bytes) {
    std::copy_n(bytes.data(), bytes.size(), extend(bytes.size()));
  }
  // For a buffer that is an array of one type.
  template <typename Item>
  void push(const Item& item) {
    std::memcpy(extend(sizeof item), &item, sizeof item);
  }
  template <typename Item>
  [[nodiscard]] Item at(std::size_t index) const {
    Item item;
    std::memcpy(&item, data_ + (index * sizeof item), sizeof item);
    return item;
  }
  void reserve(std::size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }
  // Keeps the memory.
  void clear() { size_ = 0; }

  [[nodiscard]] const char* data() const { return data_; }
  [[nodiscard]] std::string_view view() const { return {data_, size_}; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }

 private:
  void grow(std::size_t least);
  void swap(ByteBuffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace walferry

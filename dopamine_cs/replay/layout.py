"""The sizes of a replay, which are known before anything is allocated."""

import dataclasses

from dopamine_cs.replay.stores import ObservationStore


@dataclasses.dataclass(frozen=True)
class Layout:
    """Frame number n, of tick n // lanes and lane n % lanes, lives in slot n % capacity."""

    capacity: int  # A whole number of blocks.
    lanes: int
    block_steps: int
    store: type[ObservationStore]
    frame_shape: tuple[int, ...]
    stack_size: int
    horizon: int
    bytes_per_frame: float  # The memory to reserve; the store grows if that proves too little.
    longest_segment: int
    frame_dtype: str = "uint8"
    holds_data_set: bool = False  # And after it the ticks that its last steps look ahead to.

    def with_capacity(self, capacity: int) -> "Layout":
        return dataclasses.replace(self, capacity=capacity)

    def has_room_for(self, past_steps: int) -> bool:
        return self.holds_data_set or self.capacity > (past_steps + self.stack_size + self.horizon - 2) * self.lanes

    @property
    def size_setting(self) -> tuple[str, int]:
        """What a user sets to get this capacity."""
        if self.holds_data_set:
            return "Dataset.steps", max(1, self.capacity - self.horizon * self.lanes)
        return "CovariateShiftAgent.replay_capacity", self.capacity

    @property
    def segment_frames(self) -> int:
        """Frames that share one pair of dictionaries."""
        return min(self.capacity, max(1, self.longest_segment // self.block_steps) * self.block_steps)

    @property
    def record_bytes(self) -> float:
        """Per frame: its slot in the store, 4 marks, reward, mu, the priority with its sums, and the cut flag."""
        return self.store.slot_bytes(self) + 4 + 8 + 4 * 64 / 63 + 1

    @property
    def reserved_bytes(self) -> int:
        return int(self.capacity * self.record_bytes + self.dictionary_bytes)

    @property
    def dictionary_bytes(self) -> float:
        # The oldest segment's dictionaries stay until its last frame is overwritten.
        return max(0.0, self.bytes_per_frame - self.record_bytes) * (self.capacity + self.segment_frames)

    def oldest_segment_start(self, added: int) -> int:
        """The number of the first frame of the oldest segment in use once `added` frames came in."""
        return max(0, added - self.capacity) // self.segment_frames * self.segment_frames

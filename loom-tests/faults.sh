# The catalogue for scripts/mutants:
#   fault NAME FILE-UNDER-src TEXT REPLACEMENT MODEL-THAT-CATCHES-IT

relaxed=std::sync::atomic::Ordering::Relaxed
acq_rel=std::sync::atomic::Ordering::AcqRel

# Every Acquire, Release and fence.
fault word-load cell/word.rs 'load(&self.0, Acquire)' "load(&self.0, $relaxed)" \
  plans::a_check_races_the_change_of_its_plan
fault word-replace cell/word.rs 'next.to_bits(), Release)' "next.to_bits(), $relaxed)" \
  plans::a_check_races_the_change_of_its_plan
fault table-load map/shard.rs 'table.load(Acquire)' "table.load($relaxed)" \
  map::two_first_checks_of_one_key_share_a_budget
fault table-publish map/shard.rs 'into_raw(), Release,' "into_raw(), $relaxed," \
  map::two_first_checks_of_one_key_share_a_budget
fault len-load map/table.rs 'len.load(Acquire)' "len.load($relaxed)" \
  cap::strict_key_is_not_crowded_out_by_itself
fault len-add map/table.rs 'fetch_add(1, Release)' "fetch_add(1, $relaxed)" \
  cap::strict_key_is_not_crowded_out_by_itself
fault key-find map/table.rs 'keys[slot].load(Acquire)' "keys[slot].load($relaxed)" \
  map::two_first_checks_of_one_key_share_a_budget
fault key-probe map/table.rs 'mut word = key.load(Acquire)' "mut word = key.load($relaxed)" \
  map::two_first_checks_of_one_key_share_a_budget
fault key-claim map/table.rs 'ours, Release, Acquire)' "ours, $relaxed, Acquire)" \
  map::two_first_checks_of_one_key_share_a_budget
fault key-claim-lost map/table.rs 'ours, Release, Acquire)' "ours, Release, $relaxed)" \
  map::two_first_checks_of_one_key_share_a_budget
fault key-copy map/table.rs 'let word = key.load(Acquire)' "let word = key.load($relaxed)" \
  map::a_walk_reads_a_key_whose_first_check_is_under_way
fault clock-load clock/manual.rs 'load(Acquire)' "load($relaxed)" \
  amendments::a_stalled_reset_is_not_lost
fault clock-move clock/manual.rs 'fetch_update(Release,' "fetch_update($relaxed," \
  amendments::a_stalled_reset_is_not_lost
fault ring-fence wait/bell.rs $'fence(SeqCst);\n        if' "fence($acq_rel); if" \
  waiting::a_refund_wakes_a_waiter_that_is_going_to_sleep
fault listen-fence wait/bell.rs $'fence(SeqCst);\n        Listener' "fence($acq_rel); Listener" \
  waiting::a_refund_wakes_a_waiter_that_is_going_to_sleep

# A compare-and-swap turned into a store.
fault word-store cell/word.rs 'Bits::swap_if(&self.0, current.to_bits(), next.to_bits(), Release)' \
  'while !Bits::swap_if(&self.0, self.bits(), next.to_bits(), Release) {} true' \
  amendments::each_amendment_races_a_check
fault key-store map/table.rs 'key.compare_exchange(EMPTY, ours, Release, Acquire)' \
  'Ok::<_, u64>(key.store(ours, Release))' map::two_first_checks_of_one_key_share_a_budget

# A skipped freeze or seal.
fault table-not-frozen map/rebuild.rs 'old.freeze();' '' amendments::each_amendment_races_growth
fault ring-not-sealed cell/ring_cell.rs 'self.entries.seal() && self.replace(ring_of' \
  'self.replace(ring_of' amendments::each_amendment_races_a_check
fault account-not-frozen rule/adjustable.rs 'old.filter(|_| moves)' 'old.filter(|_| false)' \
  plans::a_check_races_the_change_of_its_plan

# A stale clock trusted.
fault refused-by-an-old-time rule/word.rs 'self.level(state, time.latest)' 'level' \
  clock::a_trailing_reading_refuses_nothing_that_fits
fault rewritten-log-by-an-old-time algorithm/log/mod.rs '.max(log.rewritten_at())' '' \
  clock::an_early_reading_does_not_charge_a_rewritten_log_in_the_past
fault replaced-ring-trusted cell/ring_cell.rs 'true => self.loaded.is_current()' 'true => true' \
  amendments::a_peek_does_not_judge_a_replaced_ring_by_a_later_time
fault late-seal-unseen cell/ring.rs 'self.slots[self.oldest_slot].holds(self.oldest)' \
  'self.slots[self.oldest_slot].inspect().0 == self.oldest' \
  amendments::a_peek_does_not_judge_a_replaced_ring_by_a_later_time
fault changing-account-trusted rule/adjustable.rs 'R::copy(&old.cell, guard) != copy' 'false' \
  plans::a_peek_under_a_new_quota_does_not_judge_an_old_state_by_a_later_time
fault idle-amendment-trusted rule/word.rs 'stands(cell.holds(state), ())' 'Ok(())' \
  amendments::a_stalled_reset_is_not_lost

# A roll-back that gives too much, and a lost hand-over.
fault roll-back-in-full algorithm/bucket/mod.rs 'level.rolled_back(self.ticks(charge.cost), then)' \
  'level.credited(self.ticks(charge.cost))' groups::a_stalled_roll_back_does_not_add_to_a_refill
fault place-given-twice algorithm/bucket/mod.rs 'self.pack(charged) == self.pack(level)' 'true' \
  groups::a_roll_back_gives_no_place_in_a_leaky_bucket_twice
fault no-hand-over wait/line.rs 'next.into_iter().for_each(Waker::wake);' '' \
  waiting::a_waiter_that_leaves_hands_over_to_the_next

# A drought that outlives what it was learnt from.
fault drought-not-cancelled striped/mod.rs 'self.drought.cancel();' '' \
  striped::a_refusal_that_raced_a_roll_back_hides_no_token
fault drought-kept-by-a-paid-gather striped/mod.rs 'self.drought.cancel();' \
  'if !allowed { self.drought.cancel() }' striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault ticket-issued-twice striped/drought.rs 'fetch_add(1, Relaxed)' 'fetch_add(0, Relaxed)' \
  striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault relaxed-cancel striped/drought.rs 'self.new_ticket().0, Release' 'self.new_ticket().0, Relaxed' \
  striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault drought-by-an-old-time striped/mod.rs 'time.latest < at' 'time.now < at' \
  striped::a_trailing_reading_prolongs_no_drought
fault relaxed-notice striped/drought.rs 'notice.load(Acquire)' 'notice.load(Relaxed)' \
  striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault relaxed-declare striped/drought.rs 'next.0, Release' 'next.0, Relaxed' \
  striped::a_refusal_that_raced_a_roll_back_hides_no_token

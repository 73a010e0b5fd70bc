# The catalogue for scripts/mutants:
#   fault NAME FILE-UNDER-src TEXT REPLACEMENT TEST-THAT-CATCHES-IT
# The test is a loom model, or `histories::NAME` for one in dev/thread-tests/tests/histories.rs.

relaxed=std::sync::atomic::Ordering::Relaxed
acq_rel=std::sync::atomic::Ordering::AcqRel

# A weaker ordering, or no fence.
fault word-load cell/word.rs 'load(&self.0, Acquire)' "load(&self.0, $relaxed)" \
  plans::a_check_races_the_change_of_its_plan
fault word-replace cell/word.rs 'current, next, Release)' "current, next, $relaxed)" \
  plans::a_check_races_the_change_of_its_plan
fault table-load map/directory.rs 'from_raw(link.load(Acquire))' 'from_raw(link.load(Relaxed))' \
  map::two_first_checks_of_one_key_share_a_budget
fault usual-table-load map/directory.rs 'self.usual()).load(Acquire)' 'self.usual()).load(Relaxed)' \
  map::two_first_checks_of_one_key_share_a_budget
fault usual-tier-moved map/directory.rs 'fetch_update(Release,' 'fetch_update(Relaxed,' splitting::a_check_races_a_split
fault usual-tier-load map/directory.rs 'self.usual.load(Acquire)' 'self.usual.load(Relaxed)' \
  splitting::a_check_races_a_split
fault anchor-load clock/anchor.rs 'since.load(Acquire)' 'since.load(Relaxed)' anchor::a_reading_races_a_renewal
fault anchor-renew clock/anchor.rs 'store(since, Release)' 'store(since, Relaxed)' anchor::a_reading_races_a_renewal
fault table-publish map/directory.rs 'next.0, Release,' "next.0, $relaxed," \
  map::two_first_checks_of_one_key_share_a_budget
fault control-load map/chunk.rs 'control.load(Acquire)' "control.load($relaxed)" \
  harness::two_slots::slots::a_search_reads_only_published_keys
fault control-swap map/chunk.rs 'next.0, Release, Acquire)' "next.0, $relaxed, Acquire)" \
  harness::two_slots::slots::a_search_reads_only_published_keys
fault control-swap-lost map/chunk.rs 'next.0, Release, Acquire)' "next.0, Release, $relaxed)" \
  harness::two_slots::slots::two_claims_in_one_chunk_publish_a_key_once
fault spare-offer map/table.rs 'spare, Release, Relaxed)' 'spare, Relaxed, Relaxed)' \
  harness::two_slots::slots::a_spare_races_the_freezing_of_its_table
fault spare-load map/table.rs 'spare.load(Acquire)' 'spare.load(Relaxed)' \
  harness::two_slots::slots::a_spare_races_the_freezing_of_its_table
fault epoch-end reclaim/seats.rs 'fetch_add(1, Release)' 'fetch_add(1, Relaxed)' \
  seats::nothing_is_freed_under_a_reader
fault pin-fence reclaim/seats.rs 'sync::fence_after_swap();' '' \
  seats::nothing_is_freed_under_a_reader
fault scan-fence reclaim/seats.rs 'fence(SeqCst);' '' seats::nothing_is_freed_under_a_reader
fault seat-load reclaim/seats.rs 'seat.load(Acquire)' 'seat.load(Relaxed)' \
  seats::nothing_is_freed_under_a_reader
fault seat-leave reclaim/seats.rs 'store(FREE, Release)' 'store(FREE, Relaxed)' \
  seats::nothing_is_freed_under_a_reader
fault row-load reclaim/seats.rs 'next.load(Acquire)' 'next.load(Relaxed)' \
  seats::readers_share_a_seat_or_add_one
fault row-add reclaim/seats.rs 'row, Release, Relaxed)' 'row, Relaxed, Relaxed)' \
  seats::readers_share_a_seat_or_add_one
fault retire reclaim/garbage.rs 'fetch_update(Release,' 'fetch_update(Relaxed,' \
  seats::a_reader_in_a_new_epoch_sees_what_a_third_thread_replaced
fault clock-load clock/manual.rs 'load(Acquire)' "load($relaxed)" \
  amendments::a_stalled_reset_is_not_lost
fault clock-move clock/manual.rs 'fetch_update(AcqRel,' "fetch_update($relaxed," \
  amendments::a_stalled_reset_is_not_lost
fault alarm-unseen clock/manual.rs 'fetch_update(AcqRel,' 'fetch_update(std::sync::atomic::Ordering::Release,' \
  waiting::a_moved_clock_wakes_a_waiter_that_is_going_to_sleep
fault ring-fence bell.rs $'fence(SeqCst);\n        self.wake' "fence($acq_rel); self.wake" \
  waiting::a_refund_wakes_a_waiter_that_is_going_to_sleep
fault listen-fence bell.rs $'fence(SeqCst);\n        Listener' "fence($acq_rel); Listener" \
  waiting::a_refund_wakes_a_waiter_that_is_going_to_sleep

# A compare-and-swap turned into a store.
fault word-store cell/word.rs 'publish(&self.0, current.to_bits(), next.to_bits())' \
  'while !publish(&self.0, self.bits(), next.to_bits()) {} true' \
  amendments::each_amendment_races_a_check
fault link-put-back map/directory.rs 'link.compare_exchange(ptr::null_mut(), first, Release, Relaxed)' \
  'link.swap(first, Release)' splitting::a_late_thread_puts_back_no_table_that_has_been_replaced
fault offset-put-back clock/anchor.rs 'self.offset.compare_exchange(seen, next, Relaxed, Relaxed)' \
  'Ok::<_, ()>(self.offset.swap(next, Relaxed))' \
  anchor::a_stalled_renewal_does_not_turn_the_time_back
fault seat-shared reclaim/seats.rs '(seat.compare_exchange(FREE, epoch, SeqCst, Relaxed)).ok()?;' \
  'seat.store(epoch, SeqCst);' seats::readers_share_a_seat_or_add_one
fault plan-overwritten cell/pointer.rs 'self.cell.0.replace(Address(0),' \
  'self.cell.0.replace(self.cell.0.inspect().0,' plans::two_first_checks_of_one_key_bring_two_plans
fault lost-plan-place-kept engine/plans.rs 'None => loaded.replace(Box::new(engine()), Bulk::Small),' \
  'None => return loaded.replace(Box::new(engine()), Bulk::Small) | true,' \
  plans::a_plan_that_lost_the_last_place_has_no_number
fault lost-swap-counted compose/offers.rs 'is_some_and(Swap::commit)' 'map(Swap::commit).is_some()' \
  groups::a_swap_worked_out_beforehand_races_a_check

# A step left out of an insert, a split or a collection.
fault published-unsearched map/chunk.rs 'if let Some(cell) = self.search(candidates, lookup) {' \
  'if let Some(cell) = self.search(candidates, lookup).filter(|_| claimed.is_none()) {' \
  harness::two_slots::slots::two_claims_in_one_chunk_publish_a_key_once
fault claim-not-voided map/chunk.rs '} else if control.is_closed() {' \
  '} else if control.is_closed() && claimed.is_none() {' harness::two_slots::slots::a_key_is_not_published_in_two_chunks
fault no-spare map/table.rs 'self.offer_spare(new_key.unwrap_or_else(|| NewKey::new(lookup)));' '' \
  harness::two_slots::slots::a_key_that_voids_every_claim_becomes_the_spare
fault stale-count-trusted map/evict.rs '(!self.is_part_of_a_shard()' \
  '(true' splitting::a_strict_newcomer_is_not_refused_by_a_stale_count
fault room-elsewhere-unseen map/refuse.rs 'if !leaf.has_no_place(lookup) {' 'if false {' \
  splitting::a_strict_newcomer_finds_the_place_that_another_has_given_it
fault no-second-look reclaim/garbage.rs 'if waiting.is_some() && !has_backlog {' 'if false {' \
  seats::nothing_is_freed_under_a_reader
fault backlog-forgotten reclaim/garbage.rs 'if has_backlog {' 'if false {' seats::two_collectors_drain_a_backlog
fault stale-forecast-kept map/tally.rs 'compare_exchange(seen, rescan_at, Release, Relaxed)' \
  'swap(rescan_at, Release)' cap::a_refusal_that_raced_a_reset_hides_no_room
fault own-epoch-freed reclaim/seats.rs '> epoch.0' '>= epoch.0' seats::nothing_is_freed_under_a_reader

# A skipped freeze or seal.
fault table-not-frozen map/rebuild.rs 'self.freeze::<Q>(table);' '' amendments::each_amendment_races_growth
fault split-table-not-frozen map/rebuild.rs 'self.freeze::<Q>(table);' '' splitting::a_check_races_a_split
fault swept-table-not-frozen map/rebuild.rs 'leaf.table.inspect(|&table| self.freeze::<Q>(table));' '' \
  map::a_check_races_the_sweep_of_its_key
fault other-table-not-frozen map/evict.rs 'self.freeze::<Q>(table);' '' \
  splitting::a_check_races_the_dropping_of_its_neighbour
fault victim-left-open map/rebuild.rs 'self.engine.close(cell, guard);' '' \
  cap::the_charge_that_spends_a_key_races_its_dropping
fault spare-after-freeze map/table.rs 'ptr::null_mut(), Self::no_spare(),' 'ptr::null_mut(), ptr::null_mut(),' \
  harness::two_slots::slots::a_spare_races_the_freezing_of_its_table
fault compact-state-not-frozen engine/account.rs 'self.state.freeze();' '' \
  plans::a_check_of_a_compact_key_races_growth
fault compacted-account-left-open engine/adjustable/retention.rs 'account.engine.close(&account.state, guard);' '' \
  plans::a_check_races_the_rebuild_that_makes_its_key_compact
fault reset-leaves-ring-open engine/log.rs 'while !cell.inspect(guard).entries.seal() {}' '' \
  plans::a_reset_leaves_no_ring_for_a_stalled_check_to_be_admitted_into
fault surplus-not-followed engine/account.rs 'surplus.follow(own.charge);' '' \
  plans::a_surplus_follows_whichever_charge_wins
fault ring-not-sealed cell/ring_cell.rs 'self.entries.seal() && self.replace(ring_of' \
  'self.replace(ring_of' amendments::a_stalled_check_is_not_admitted_into_a_ring_that_was_reset
fault account-not-frozen engine/adjustable/mod.rs 'old.filter(|_| moves)' 'old.filter(|_| false)' \
  plans::a_check_races_the_change_of_its_plan

# A stale clock trusted.
fault replaced-quota-trusted engine/adjustable/mod.rs 'self.is_current().then_some(time)' 'Some(time)' \
  plans::a_stalled_check_does_not_move_a_key_to_a_replaced_quota
fault offer-under-a-replaced-quota engine/adjustable/mod.rs 'account.takes_charges_under(quota).then_some(offer)' \
  'Some(offer)' groups::a_stalled_group_does_not_spend_the_refill_of_a_replaced_quota
fault group-refused-by-an-old-time engine/word.rs '!fits_by_now &&' '' \
  groups::a_trailing_reading_refuses_no_group_that_fits
fault refused-by-an-old-time engine/word.rs 'match self.charge(self.level(state, time.latest())' 'match self.charge(level' \
  clock::a_trailing_reading_refuses_nothing_that_fits
fault rewritten-log-by-an-old-time algorithm/log/mod.rs '.max(log.rewritten_at())' '' \
  clock::a_trailing_reading_does_not_charge_a_rewritten_log_in_the_past
own_reading='each(map.decide_looked_up(Lookup { key, digest }, check));'
shared_reading='thread_local!(static FIRST: std::cell::Cell<crate::time::Timestamp> = const { std::cell::Cell::new(crate::time::Timestamp::EPOCH) });
  if std::ptr::eq(key, run[0].as_ref().unwrap().1.lend()) { FIRST.set(map.clock().exact()) }
  let (lookup, early) = (Lookup { key, digest }, || Ok(crate::clock::Reading::exact(FIRST.get())));
  let decided = map.pinned(|guard| map.engine().attempt(map.find(lookup, guard)?, check, guard, early).ok());
  each(decided.filter(Decision::is_allowed).unwrap_or_else(|| map.decide_looked_up(lookup, check)));'
fault batch-shares-a-reading store/batch.rs "$own_reading" "$shared_reading" \
  clock::a_slow_callback_does_not_backdate_the_next_key
fault log-refused-by-an-old-time engine/log.rs 'time.latest() >= until' 'time.now >= until' \
  clock::a_trailing_reading_refuses_nothing_that_fits
fault replaced-ring-trusted cell/ring_cell.rs 'true => self.loaded.is_current()' 'true => true' \
  amendments::a_peek_does_not_judge_a_replaced_ring_by_a_later_time
fault late-seal-unseen cell/ring.rs 'self.slots[self.oldest_slot].holds(self.oldest)' \
  'self.slots[self.oldest_slot].inspect().0 == self.oldest' \
  amendments::a_peek_does_not_judge_a_replaced_ring_by_a_later_time
fault changing-account-trusted engine/adjustable/mod.rs 'E::copy(old.state, guard) != copy' 'false' \
  plans::a_peek_under_a_new_quota_does_not_judge_an_old_state_by_a_later_time
fault overdraw-by-a-second-reading engine/adjustable/mod.rs 'closed_at.unwrap_or_else(read_time)' \
  'closed_at.map(|_| read_time()).unwrap_or_else(read_time)' \
  plans::an_overdraw_races_the_recovery_of_a_key_under_another_plan
fault idle-amendment-trusted engine/word.rs '=> stands(cell.holds(state), ())' '=> stands(true, ())' \
  amendments::a_stalled_reset_is_not_lost

# A chunk taken for a single slot.
fault first-cell-given map/chunk.rs 'Search::Added(&self.head().cells[slot],' \
  'Search::Added(&self.head().cells[0],' harness::two_slots::neighbours::two_new_keys_in_one_chunk_get_a_cell_each
fault texts-overlap map/chunk.rs 'slot * key::size::<K>())' 'slot * 8)' \
  harness::two_slots::neighbours::two_new_keys_in_one_chunk_get_a_cell_each
fault second-cell-not-frozen map/chunk.rs '(control.published().iter()).for_each(' \
  'control.published().iter().take(1).for_each(' harness::two_slots::neighbours::a_check_of_a_second_slot_races_growth
fault second-cell-swept-unfrozen map/chunk.rs '(control.published().iter()).for_each(' \
  'control.published().iter().take(1).for_each(' \
  harness::two_slots::neighbours::a_check_races_the_sweep_that_gives_its_key_its_neighbours_slot
fault used-chunk-left-open map/chunk.rs 'while !control.is_frozen() {' \
  'while !control.is_frozen() && control.published().iter().count() == 0 {' \
  harness::two_slots::neighbours::a_claim_on_a_second_slot_races_the_sweep_of_the_first

# Text that is copied in part, or freed other than once.
fault text-moved-as-a-pointer map/key/mod.rs '(self.0, slot, size::<K>())' '(self.0, slot, 8)' \
  text::a_check_races_the_move_of_its_text
fault losers-text-leaked map/key/mod.rs 'unsafe { self.stored().free() }' \
  'if form::<K>() != Form::Text { unsafe { self.stored().free() } }' \
  text::two_first_checks_of_one_text_share_a_budget
fault swept-text-leaked map/rebuild.rs 'remains.add_key(occupant.key);' '' \
  text::a_check_races_the_sweep_of_its_text
fault moved-text-freed map/rebuild.rs 'if compacted.is_some() {' \
  'remains.add_key(occupant.key); if compacted.is_some() {' \
  text::a_long_text_outlives_the_table_that_it_has_left

# A ring that shrinks, or that has moved to the next table.
fault shrunk-ring-not-sealed cell/ring_cell.rs 'self.entries.seal() && self.replace(self' \
  '(kept < (kept + append.base) / SPARSE_RING || self.entries.seal()) && self.replace(self' \
  ring::an_append_races_shrinking
fault moved-ring-freed-with-its-table map/rebuild.rs 'if compacted.is_some() {' 'if true {' \
  freeing::a_ring_retired_through_the_next_table_outlives_the_readers_of_the_last
fault moved-ring-freed-at-once cell/pointer.rs 'self.guard.retire(bulk, move || drop(P::from_raw(old)))' \
  'drop((bulk, P::from_raw(old)))' \
  freeing::a_ring_retired_through_the_next_table_outlives_the_readers_of_the_last

# A log's refund that is lost on its way from the oldest entry to the header.
fault refund-overwritten cell/ring.rs 'if in_header != mark &&' 'if false &&' \
  amendments::a_refund_to_a_log_outlasts_the_next_append
fault earlier-refund-put-back cell/ring.rs '&& slot.holds(oldest)' '' \
  amendments::a_stalled_reader_does_not_put_back_an_earlier_refund
fault refund-in-the-header-alone cell/ring.rs '.replace(self.oldest, marked)' '.holds(self.oldest)' \
  amendments::a_refund_races_a_logged_refusal

# A roll-back that gives too much, and a lost hand-over.
fault roll-back-in-full algorithm/bucket/mod.rs 'level.rolled_back(self.ticks(charge.cost), then)' \
  'level.credited(self.ticks(charge.cost))' groups::a_stalled_roll_back_does_not_add_to_a_refill
fault place-given-twice algorithm/bucket/mod.rs 'self.pack(then) == self.pack(level)' 'true' \
  groups::a_roll_back_gives_no_place_in_a_leaky_bucket_twice
fault no-hand-over wait/line.rs 'next.inspect(|pager| pager.call());' '' \
  waiting::a_waiter_that_leaves_hands_over_to_the_next
fault no-watch-on-call wait/pager.rs 'self.lines.iter().for_each(Line::watch);' '' \
  passing::a_release_reaches_a_waiter_behind_an_unpolled_one
fault no-watch-on-parking wait/line.rs 'self.line.watch();' '' \
  passing::a_waiter_that_was_about_to_pass_cancels
fault circle-unbroken wait/route.rs 'break_circle(&self.pager.lines[stage]);' '' \
  passing::waiters_in_opposite_orders_both_leave
fault deaf-after-falling-back wait/waiter.rs 'if self.listen() => continue' \
  'if self.route.stage() + 1 == self.stages.len() && self.listen() => continue' \
  passing::a_waiter_that_falls_back_hears_a_release

# A drought that outlives what it was learnt from.
fault drought-not-cancelled limiter/striped/mod.rs 'self.drought.cancel();' '' \
  striped::a_refusal_that_raced_a_roll_back_hides_no_token
fault drought-kept-by-a-paid-gather limiter/striped/mod.rs 'self.drought.cancel();' \
  'if !allowed { self.drought.cancel() }' striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault ticket-issued-twice limiter/striped/drought.rs 'fetch_add(1, Relaxed)' 'fetch_add(0, Relaxed)' \
  striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault relaxed-cancel limiter/striped/drought.rs 'self.new_ticket().0, Release' 'self.new_ticket().0, Relaxed' \
  striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault drought-by-an-old-time limiter/striped/mod.rs 'time.latest() < at' 'time.now < at' \
  striped::a_trailing_reading_prolongs_no_drought
fault relaxed-notice limiter/striped/drought.rs 'notice.load(Acquire)' 'notice.load(Relaxed)' \
  striped::a_refusal_that_saw_half_a_gather_leaves_no_short_wait
fault relaxed-declare limiter/striped/drought.rs 'next.0, Release' 'next.0, Relaxed' \
  striped::a_refusal_that_raced_a_roll_back_hides_no_token

# Former quotas.
fault former-not-judged-again engine/account.rs '(check.charges() && must_not_charge)' '(false && must_not_charge)' \
  formers::two_checks_share_the_last_token_of_a_former_quota
fault former-not-charged engine/account.rs 'if own.is_allowed() {' 'if false {' \
  formers::a_check_races_the_return_to_a_former_quota

# Permits, the calendar and saving.
fault charge-before-its-window algorithm/calendar/mod.rs 'now.max(level.window.start())' 'now.min(level.now)' \
  calendar::a_charge_that_was_read_before_midnight_and_made_after_it_can_be_refunded
fault top-up-by-an-old-look engine/word.rs 'amendment.given(usage.used(quota))' 'amendment.given(Cost::ONE)' \
  saving::a_load_adds_nothing_to_a_key_that_a_check_has_taken_past_it
fault release-lost engine/occupancy.rs 'let state = cell.load()?;' \
  'let Ok(state) = cell.load() else { return Ok(()) };' permits::a_release_races_growth_and_the_cap
fault held-key-dropped limiter/builder.rs 'true => WhenFull::RefuseNewKeys' 'true => self.when_full' \
  permits::a_release_races_growth_and_the_cap
fault release-fence bell.rs 'fence_after_swap();' '' permits::so_does_a_release_with_no_key
fault place-taken-unordered engine/occupancy.rs 'cell.take_over(' 'cell.replace(' \
  permits::a_holder_sees_the_work_of_the_last
fault past-day-charged algorithm/calendar/mod.rs 'if state.window > window.number() {' 'if false {' \
  calendar::no_thread_charges_a_day_that_another_has_left
fault frozen-key-not-saved store/saving.rs 'if cell.is_fresh() ||' 'if cell.is_fresh() || cell.is_frozen() ||' \
  saving::a_save_races_a_check_and_growth
fault lost-load-counted engine/word.rs 'private.inspect().0), ())' 'private.inspect().0) | true, ())' \
  saving::a_load_races_the_first_check_of_its_key

# Races that real threads must find. None shows on one thread with a clock that stands still.
fault recorded-batch-shares-a-reading store/batch.rs "$own_reading" "$shared_reading" \
  histories::keyed_histories_are_linearizable
fault recorded-amendment-lost engine/word.rs 'stands(cell.replace(state, next), ())?' \
  'drop(cell.replace(state, next))' histories::histories_with_resets_and_receipts_are_linearizable
fault recorded-account-not-frozen engine/adjustable/mod.rs 'old.filter(|_| moves)' 'old.filter(|_| false)' \
  histories::histories_with_plans_and_new_quotas_are_linearizable

# Leases.
fault lease-close lease/block.rs 'if self.left.freeze_if(left) {' 'crate::cell::Cell::freeze(&self.left); {' \
  leases::each_token_is_spent_or_returned_across_a_hand_over
fault lease-spend lease/block.rs 'if self.left.replace(before, Left(after)) {' \
  'self.left.replace(before, Left(after)); {' leases::the_last_token_is_spent_once
fault lease-put-back lease/block.rs 'Some(left + cost)).is_some()' 'Some(left + cost)).is_some() | true' \
  leases::a_cost_that_is_put_back_is_returned_exactly_once
fault lease-frozen lease/mod.rs '?.inspect(guard)).get()' '?.load(guard).ok()?).get()' \
  leases::a_check_spends_while_its_table_is_rebuilt
fault lease-second-look lease/mod.rs '!ptr::eq(newer, in_hand)' '!ptr::eq(newer, newer)' \
  leases::a_check_finds_no_gap_while_the_next_lease_is_added

# The adaptive limit.
fault adaptive-lull-ignored limiter/adaptive/demand.rs 'matched.min(now).nanos()' 'matched.max(now).nanos()' \
  adaptive::arrivals_that_race_after_a_lull_end_the_probe_and_both_get_a_place
